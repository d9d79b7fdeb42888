//! A map is two tables, so that every op can gather: one indexed by input row, and one by output row.

use super::{Ends, SiteMap};
use crate::error::{Result, output_within_limit};
use crate::ops::sparse::Sites;
use crate::ops::sparse::ancestry::Ancestry;
use crate::ops::sparse::geometry::Geometry;
use crate::ops::sparse::indice_pairs::ConvKind;
use crate::ops::sparse::indice_pairs::gpu::{Links, Purpose, check_room, link};
use crate::ops::sparse::indice_pairs::hash::Trust;
use crate::ops::sparse::indice_pairs::new_sites::most_sites;
use crate::primitives::{NONE, THREADS, fill};
use crate::runtime::{Buffer, Device, Recording, Work, kernel};
use crate::tensor::{Part, Rows, Tensor};
use crate::wgsl::sparse::site_map::invert::{LINES_PER_THREAD, Params as InvertParams};

kernel!(INVERT: InvertParams = "sparse/site_map/invert");

/// For each offset a line, which holds each row's source row or `NONE`.
#[derive(Clone)]
pub struct Table {
    pub tensor: Tensor<i32>,
    /// Their ranges count lines.
    pub parts: Vec<Part>,
    pub offsets: usize,
    pub line_length: usize,
    /// The lines are in the reverse order of the offsets.
    pub is_mirrored: bool,
    /// A guess at the number of rows, while only the device knows it.
    pub(super) likely_rows: usize,
    /// The rows, sorted so that neighbours use the same offsets. See `order.wgsl`.
    pub order: Option<Buffer>,
}

impl Table {
    fn new(tensor: Tensor<i32>, likely_rows: usize) -> Result<Self> {
        let [offsets, line_length] = [0, 1].map(|axis| tensor.shape()[axis]);
        let parts = tensor.parts("one list", line_length)?;
        Ok(Self { tensor, parts, offsets, line_length, is_mirrored: false, likely_rows, order: None })
    }

    pub fn likely_rows(&self, rows: Rows) -> usize {
        if rows.slot.is_some() { self.likely_rows.min(rows.capacity) } else { rows.capacity }
    }

    /// The table of the same links, indexed by the `out_rows` rows at their other ends.
    fn inverted(&self, recording: &mut Recording, rows: Rows, out_rows: usize) -> Result<Self> {
        let inverse = Self::new(recording.output(&[self.offsets, out_rows])?, self.likely_rows)?;
        for to in &inverse.parts {
            fill(recording, &to.buffer, 0..to.range.len() * out_rows, NONE)?;
            for from in &self.parts {
                let lines = from.range.start.max(to.range.start)..from.range.end.min(to.range.end);
                let params = InvertParams {
                    lines: lines.len() as u32,
                    rows: rows.capacity as u32,
                    rows_slot: rows.slot_index(),
                    out_rows: out_rows as u32,
                    from_line: (lines.start - from.range.start) as u32,
                    to_line: (lines.start - to.range.start) as u32,
                };
                let workgroups = lines.len().div_ceil(LINES_PER_THREAD) * rows.capacity.div_ceil(THREADS);
                recording.spend(lines.len() * rows.capacity, Work::Loads(4));
                INVERT
                    .with(params)
                    .read("table", &from.buffer)
                    .write("inverse", &to.buffer)
                    .run(recording, workgroups)?;
            }
        }
        Ok(inverse)
    }
}

/// What is known of a map before anything is allocated for it.
pub struct Plan {
    geometry: Geometry,
    trust: Trust,
    ancestry: Ancestry,
    descendants: Ancestry,
}

impl Plan {
    /// Refuses a map that is too large for the device.
    pub fn new<Coords>(device: &Device, sites: &Sites<Coords>, rows: Rows, mut geometry: Geometry) -> Result<Self> {
        // Later ops need the output sites in one buffer.
        geometry.max_sites = geometry.max_sites.min(device.buffer_limit() / (4 + 4 * geometry.axes.len()));
        let trust = if sites.ancestry.is_some() { Trust::Valid } else { Trust::Unchecked };
        let ancestry = sites.ancestry.filter(|_| rows.slot.is_some()).unwrap_or(Ancestry::start(rows.capacity));
        let descendants = ancestry.through(&geometry);
        check_room(device, rows.capacity, &geometry, trust)?;
        if geometry.kind != ConvKind::Submanifold {
            let room = most_sites(rows.capacity, &geometry).min(descendants.most_sites()).min(geometry.max_sites);
            output_within_limit("the output sites and kernel_size", &[geometry.offsets, room])?;
        }
        Ok(Self { geometry, trust, ancestry, descendants })
    }
}

pub fn site_map(recording: &mut Recording, sites: &Sites<Tensor<i32>>, rows: Rows, plan: Plan) -> Result<SiteMap> {
    let Plan { geometry, trust, ancestry, descendants } = plan;
    let purpose = Purpose::Table { bound: descendants.most_sites() };
    let Links { table, out_coords, .. } = link(recording, sites.coords(), rows, &geometry, trust, purpose)?;
    let mut ends = Ends::new(sites, out_coords, &geometry);
    let mut by_input = Table::new(table, ancestry.likely_sites)?;
    let by_output = if geometry.kind == ConvKind::Submanifold {
        by_input = by_input.ordered(recording, rows)?;
        Table { is_mirrored: true, ..by_input.clone() }
    } else {
        ends.output.ancestry = Some(descendants);
        let (_, out_rows) = recording.accept_rows("out_coords", ends.output.coords())?;
        by_input.inverted(recording, rows, out_rows.capacity)?.ordered(recording, out_rows)?
    };
    Ok(SiteMap { ends, by_output, by_input })
}
