//! The voxels go into a hash, which also finds duplicates. Then a table gets the output row, if any, that each offset
//! links each input row to. Compacting the table's lines gives the pair lists.

use super::geometry::Geometry;
use super::hash::{SiteParams, Trust, Voxels};
use super::{ConvKind, PairsOutput, PairsTensors};
use crate::error::Result;
use crate::primitives::{NONE, Scan, fill};
use crate::runtime::{Recording, kernel, params};
use crate::tensor::{Part, Rows, Tensor};

params! {
    struct ListParams { segments: u32, items: u32, first_offset: u32, offsets: u32, first_list: u32, lists: u32 }
}

kernel!(NEIGHBOURS: SiteParams = ["indice_pairs/sites", "indice_pairs/links", "indice_pairs/neighbours"]);
kernel!(LIST_TOTALS: ListParams = ["common/workgroup_scan", "indice_pairs/lists", "primitives/scan_totals"]);
kernel!(LISTS: ListParams = ["common/workgroup_scan", "indice_pairs/lists", "primitives/scan_apply"]);

pub fn indice_pairs(
    recording: &mut Recording,
    coords: &Tensor<i32>,
    rows: Rows,
    geometry: &Geometry,
) -> Result<PairsTensors> {
    let pair_counts = recording.output(&[geometry.offsets])?;
    let pairs = recording.output(&[2, geometry.offsets, rows.capacity])?.counted_by(2, rows.slot);
    let Links { table, out_coords } = link(recording, coords, rows, geometry, Trust::Unchecked, usize::MAX)?;
    if rows.capacity == 0 {
        fill(recording, pair_counts.whole("pair_counts")?, 0..geometry.offsets, 0)?;
    } else {
        list_pairs(recording, &table.parts("one list", rows.capacity)?, rows.capacity, &pair_counts, &pairs)?;
    }
    Ok(PairsOutput { out_coords, out_shape: geometry.out_shape(), pair_counts, pairs })
}

pub struct Links {
    /// `[K, N]`: the output row that each offset links each input row to, or `NONE`.
    pub table: Tensor<i32>,
    pub out_coords: Tensor<i32>,
}

/// `bound` is a number of output sites that the caller knows will not be passed.
pub fn link(
    recording: &mut Recording,
    coords: &Tensor<i32>,
    rows: Rows,
    geometry: &Geometry,
    trust: Trust,
    bound: usize,
) -> Result<Links> {
    let table = recording.output(&[geometry.offsets, rows.capacity])?;
    let mut out_coords = coords.clone();
    if rows.capacity > 0 {
        let voxels = Voxels::hash(recording, coords.whole("coords")?, rows, geometry, trust)?;
        let lines = table.parts("one list", rows.capacity)?;
        if geometry.kind == ConvKind::Submanifold {
            voxels.link_to_neighbours(recording, &lines)?;
        } else {
            out_coords = voxels.link_to_new_sites(recording, &lines, bound)?;
        }
    }
    Ok(Links { table, out_coords })
}

impl Voxels<'_> {
    fn link_to_neighbours(&self, recording: &mut Recording, table: &[Part]) -> Result<()> {
        let (offsets, rows) = (self.geometry.offsets, self.params.rows as usize);
        // An offset and its opposite have the same pairs, exchanged. If one buffer has both, one search serves them.
        let is_mirrored = table.len() == 1;
        for part in table {
            let mut steps = part.range.len();
            if is_mirrored {
                steps = offsets.div_ceil(2);
                fill(recording, &part.buffer, steps * rows..offsets * rows, NONE)?;
            }
            let params = SiteParams { first_offset: part.range.start as u32, offsets: offsets as u32, ..self.params };
            let (params, workgroups) = self.share_steps(params, steps);
            self.bind(&NEIGHBOURS, params)
                .constant("MIRRORED", is_mirrored)
                .write(&part.buffer)
                .run(recording, workgroups)?;
        }
        Ok(())
    }
}

fn list_pairs(
    recording: &mut Recording,
    table: &[Part],
    rows: usize,
    pair_counts: &Tensor<i32>,
    pairs: &Tensor<i32>,
) -> Result<()> {
    let offsets = pair_counts.shape()[0];
    let lists = pairs.parts("one list", rows)?;
    for part in table {
        let params = ListParams {
            segments: part.range.len() as u32,
            items: rows as u32,
            first_offset: part.range.start as u32,
            offsets: offsets as u32,
            ..Default::default()
        };
        let scan = Scan::start(recording, LIST_TOTALS.with(params).read(&part.buffer), part.range.len(), rows)?;
        let meets =
            |lists: &Part, side| side + part.range.start < lists.range.end && lists.range.start < side + part.range.end;
        for lists in lists.iter().filter(|lists| meets(lists, 0) || meets(lists, offsets)) {
            let params = ListParams { first_list: lists.range.start as u32, lists: lists.range.len() as u32, ..params };
            let list = LISTS.with(params).read(&part.buffer).write(scan.block_totals());
            scan.apply(recording, list.write(&lists.buffer).write(pair_counts.whole("pair_counts")?))?;
        }
    }
    Ok(())
}
