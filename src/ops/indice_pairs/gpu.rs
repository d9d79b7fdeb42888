//! The voxels go into a hash, which also finds duplicates. Then a table gets the output row, if any, that each offset
//! links each input row to. Compacting the table's rows gives the pair lists.
//!
//! A submanifold kernel finds those output rows in the hash. Other kinds number their output sites in ascending order:
//! by counting bits in a bitmap of the grid, or by sorting where a bitmap would outweigh the voxels.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use super::geometry::{Axis, Geometry, MAX_AXES, duplicate_voxel};
use super::{ConvKind, Duplicates, PairsOutput, PairsTensors};
use crate::error::{Error, ErrorKind, Result, within_limit};
use crate::primitives::{NONE, Scan, THREADS, fill, sort};
use crate::runtime::{Buffer, Dispatch, Kernel, Recording, Slot, kernel, params};
use crate::tensor::{Part, Rows, Tensor};

/// A bitmap serves grids of up to this many cells for each link that the voxels might have.
const BITMAP_CELLS_PER_LINK: usize = 1024;
/// It also serves every grid whose bitmap is this small.
const SMALL_BITMAP_CELLS: usize = 8 << 20;

/// Unknown in advance, so that no input can be made to collide. The answers do not depend on it.
static HASH_SEED: LazyLock<u32> = LazyLock::new(|| RandomState::new().hash_one(0) as u32);

params! {
    struct SiteParams {
        sizes: [u32; 4],
        out_sizes: [u32; 4],
        kernel: [u32; 4],
        stride: [u32; 4],
        padding: [u32; 4],
        dilation: [u32; 4],
        reach: [u32; 4],
        tap_step: [u32; 4],
        site_step: [u32; 4],
        inverse: [u32; 4],
        key_weights: [u32; 4],
        key_batch_weight: u32,
        batch_size: u32,
        rows: u32,
        rows_slot: u32,
        is_transposed: u32,
        skips_duplicates: u32,
        hash_seed: u32,
        hash_mask: u32,
        fault_slot: u32,
        steps: u32,
        steps_per_thread: u32,
        first_offset: u32,
        offsets: u32,
        first_out_row: u32,
        out_rows: u32,
        out_rows_slot: u32,
        count: u32,
        is_first_key: u32,
        segments: u32,
        items: u32,
    }
}

params! {
    struct RankParams { segments: u32, items: u32, total_slot: u32 }
}

params! {
    struct ListParams { segments: u32, items: u32, first_offset: u32, offsets: u32, first_list: u32, lists: u32 }
}

kernel!(INSERT: SiteParams = ["indice_pairs/sites", "indice_pairs/insert"]);
kernel!(NEIGHBOURS: SiteParams = ["indice_pairs/sites", "indice_pairs/links", "indice_pairs/neighbours"]);
kernel!(MARK: SiteParams = ["indice_pairs/sites", "indice_pairs/links", "indice_pairs/mark"]);
kernel!(RANK_TOTALS: RankParams = ["common/workgroup_scan", "indice_pairs/rank_bits", "primitives/scan_totals"]);
kernel!(RANK_BITS: RankParams = ["common/workgroup_scan", "indice_pairs/rank_bits", "primitives/scan_apply"]);
kernel!(LINK_BY_BITMAP: SiteParams = [
    "indice_pairs/sites", "indice_pairs/links", "indice_pairs/put_link", "indice_pairs/link_by_bitmap",
]);
kernel!(SORT_LINKS: SiteParams = [
    "indice_pairs/sites", "indice_pairs/links", "indice_pairs/sort_links", "primitives/sort_tiles",
]);
kernel!(SITE_TOTALS: SiteParams = [
    "common/workgroup_scan", "indice_pairs/sites", "indice_pairs/links", "indice_pairs/put_link",
    "indice_pairs/link_by_order", "primitives/scan_totals",
]);
kernel!(LINK_BY_ORDER: SiteParams = [
    "common/workgroup_scan", "indice_pairs/sites", "indice_pairs/links", "indice_pairs/put_link",
    "indice_pairs/link_by_order", "primitives/scan_apply",
]);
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
    let mut out_coords = coords.clone();
    if rows.capacity == 0 {
        fill(recording, pair_counts.whole("pair_counts")?, 0..geometry.offsets, 0)?;
    } else {
        let voxels = Voxels::hash(recording, coords.whole("coords")?, rows, geometry)?;
        let table = recording.output::<i32>(&[geometry.offsets, rows.capacity])?.parts("one list", rows.capacity)?;
        if geometry.kind == ConvKind::Submanifold {
            voxels.link_to_neighbours(recording, &table)?;
        } else {
            out_coords = voxels.link_to_new_sites(recording, &table)?;
        }
        list_pairs(recording, &table, rows.capacity, &pair_counts, &pairs)?;
    }
    Ok(PairsOutput { out_coords, out_shape: geometry.out_shape(), pair_counts, pairs })
}

/// Which of an axis's taps can link one input position: every `tap_step`th, `reach` in all. See `links.wgsl`.
struct Taps {
    reach: usize,
    tap_step: usize,
    site_step: u32,
    inverse: usize,
}

impl Taps {
    fn of(axis: &Axis, kind: ConvKind) -> Self {
        if kind == ConvKind::Transposed {
            return Self { reach: axis.kernel, tap_step: 1, site_step: axis.dilation as u32, inverse: 0 };
        }
        let (mut common, mut rest) = (axis.stride, axis.dilation);
        while rest != 0 {
            (common, rest) = (rest, common % rest);
        }
        let (tap_step, site_step) = (axis.stride / common, axis.dilation / common);
        let inverse = (0..tap_step).find(|factor| factor * (site_step % tap_step) % tap_step == 1).unwrap_or(0);
        Self { reach: axis.kernel.div_ceil(tap_step), tap_step, site_step: (site_step as u32).wrapping_neg(), inverse }
    }
}

/// Checked input voxels, and their hash.
struct Voxels<'a> {
    coords: &'a Buffer,
    hash: Buffer,
    geometry: &'a Geometry,
    params: SiteParams,
}

impl<'a> Voxels<'a> {
    fn hash(recording: &mut Recording, coords: &'a Buffer, rows: Rows, geometry: &'a Geometry) -> Result<Self> {
        let (columns, described) = (1 + geometry.axes.len(), geometry.clone());
        let fault = recording
            .watch_rows(coords, columns, move |row, voxel| described.outside_grid(row, bytemuck::cast_slice(voxel)));
        recording.watch_rows(coords, columns, |row, voxel| duplicate_voxel(row, bytemuck::cast_slice(voxel)));
        recording.watch_rows(coords, columns, |row, _| {
            Error::new(ErrorKind::TooLarge, format_args!("coords: row {row} collides with too many others in the hash"))
        });

        // Axes that the call lacks have one cell and one tap.
        let unused = Axis { size: 1, out_size: 1, kernel: 1, stride: 1, padding: 0, dilation: 1 };
        let axes: [_; MAX_AXES] = std::array::from_fn(|at| geometry.axes.get(at).copied().unwrap_or(unused));
        let taps = axes.each_ref().map(|axis| Taps::of(axis, geometry.kind));
        let of_axes = |field: fn(&Axis) -> usize| axes.each_ref().map(|axis| field(axis) as u32);
        let of_taps = |field: fn(&Taps) -> usize| taps.each_ref().map(|taps| field(taps) as u32);
        let slots = (2 * rows.capacity).next_power_of_two().max(4);
        let params = SiteParams {
            sizes: of_axes(|axis| axis.size),
            out_sizes: of_axes(|axis| axis.out_size),
            kernel: of_axes(|axis| axis.kernel),
            stride: of_axes(|axis| axis.stride),
            padding: of_axes(|axis| axis.padding),
            dilation: of_axes(|axis| axis.dilation),
            reach: of_taps(|taps| taps.reach),
            tap_step: of_taps(|taps| taps.tap_step),
            site_step: taps.each_ref().map(|taps| taps.site_step),
            inverse: of_taps(|taps| taps.inverse),
            batch_size: geometry.batch_size as u32,
            rows: rows.capacity as u32,
            rows_slot: rows.slot_index(),
            is_transposed: (geometry.kind == ConvKind::Transposed).into(),
            skips_duplicates: (geometry.duplicates == Duplicates::First).into(),
            hash_seed: *HASH_SEED,
            hash_mask: slots as u32 - 1,
            fault_slot: fault.index(),
            steps: of_taps(|taps| taps.reach).iter().product(),
            ..Default::default()
        };

        let hash = recording.scratch("the hash of coords", 4 * slots)?;
        fill(recording, &hash, 0..slots, NONE)?;
        let insert = INSERT.with(params).constant("AXES", geometry.axes.len() as u32).read(coords).write(&hash);
        insert.run(recording, rows.capacity.div_ceil(THREADS))?;
        Ok(Self { coords, hash, geometry, params })
    }

    fn bind(&self, kernel: &'static Kernel<SiteParams>, params: SiteParams) -> Dispatch<'_, SiteParams> {
        kernel.with(params).constant("AXES", self.geometry.axes.len() as u32).read(self.coords).read(&self.hash)
    }

    /// Shares `steps` steps of each row among invocations. Returns the parameters and the number of workgroups.
    fn share_steps(&self, params: SiteParams, steps: usize) -> (SiteParams, usize) {
        /// Enough invocations to fill a large GPU. With fewer rows, each takes fewer steps.
        const BUSY: usize = 1 << 16;
        let rows = params.rows as usize;
        let shares = steps.min(BUSY.div_ceil(rows)).max(steps.div_ceil(32));
        let steps_per_thread = steps.div_ceil(shares);
        let params = SiteParams { steps: steps as u32, steps_per_thread: steps_per_thread as u32, ..params };
        (params, rows.div_ceil(THREADS) * steps.div_ceil(steps_per_thread))
    }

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

    /// Returns the output sites.
    fn link_to_new_sites(&self, recording: &mut Recording, table: &[Part]) -> Result<Tensor<i32>> {
        let (rows, columns) = (self.params.rows as usize, 1 + self.geometry.axes.len());
        let links = rows * self.params.steps as usize;
        let cells =
            self.geometry.axes.iter().fold(self.geometry.batch_size, |cells, axis| cells.saturating_mul(axis.out_size));
        let count = recording.slots(1);
        let out_coords = recording.output(&[links.min(cells), columns])?.counted_by(0, Some(count));
        for part in table {
            fill(recording, &part.buffer, 0..part.range.len() * rows, NONE)?;
        }

        let sites = out_coords.parts("a row of out_coords", columns)?;
        let each_with_each = table.iter().flat_map(|table| sites.iter().map(move |sites| Targets { table, sites }));
        let targets: Vec<_> = each_with_each.collect();
        let keys = sort_keys(self.geometry, self.params);
        let room = recording.device().buffer_limit().saturating_mul(8);
        match keys[..] {
            [key] if cells <= links.saturating_mul(BITMAP_CELLS_PER_LINK).max(SMALL_BITMAP_CELLS).min(room) => {
                self.link_by_bitmap(recording, key, cells, count, &targets)?;
            }
            _ => self.link_by_sorting(recording, &keys, links, count, &targets)?,
        }
        Ok(out_coords)
    }

    fn link_by_bitmap(
        &self,
        recording: &mut Recording,
        key: SiteParams,
        cells: usize,
        count: Slot,
        targets: &[Targets<'_>],
    ) -> Result<()> {
        let quads = cells.div_ceil(128);
        let bitmap = recording.scratch("the bitmap of output sites", 16 * quads)?;
        let ranks = recording.scratch("the bitmap of output sites", 4 * quads)?;
        let (params, workgroups) = self.share_steps(key, key.steps as usize);
        fill(recording, &bitmap, 0..4 * quads, 0)?;
        self.bind(&MARK, params).write(&bitmap).run(recording, workgroups)?;

        let rank = RankParams { segments: 1, items: quads as u32, total_slot: count.index() };
        let scan = Scan::start(recording, RANK_TOTALS.with(rank).read(&bitmap), 1, quads)?;
        scan.apply(recording, RANK_BITS.with(rank).read(&bitmap).write(scan.block_totals()).write(&ranks))?;
        for target in targets {
            let link = self.bind(&LINK_BY_BITMAP, target.narrow(params)).read(&bitmap).read(&ranks);
            link.write(&target.table.buffer).write(&target.sites.buffer).run(recording, workgroups)?;
        }
        Ok(())
    }

    fn link_by_sorting(
        &self,
        recording: &mut Recording,
        keys: &[SiteParams],
        links: usize,
        count: Slot,
        targets: &[Targets<'_>],
    ) -> Result<()> {
        let what = "the links of coords on a grid this sparse";
        within_limit(format_args!("the number of {what}"), links, Scan::MAX_ITEMS)?;
        // The sort is stable, so sorting by each key in turn sorts by all. The first sort reads no order.
        let mut order = self.coords.clone();
        for (index, &key) in keys.iter().enumerate() {
            let params = SiteParams { count: links as u32, is_first_key: (index == 0).into(), ..key };
            order = sort(recording, what, self.bind(&SORT_LINKS, params).read(&order), links)?;
        }
        let params = SiteParams { segments: 1, items: links as u32, out_rows_slot: count.index(), ..self.params };
        let scan = Scan::start(recording, self.bind(&SITE_TOTALS, params).read(&order), 1, links)?;
        for target in targets {
            let link = self.bind(&LINK_BY_ORDER, target.narrow(params)).read(&order).write(scan.block_totals());
            scan.apply(recording, link.write(&target.table.buffer).write(&target.sites.buffer))?;
        }
        Ok(())
    }
}

/// One part of the table and one of the output sites, for `put_link.wgsl` to write.
struct Targets<'a> {
    table: &'a Part,
    sites: &'a Part,
}

impl Targets<'_> {
    fn narrow(&self, params: SiteParams) -> SiteParams {
        SiteParams {
            first_offset: self.table.range.start as u32,
            offsets: self.table.range.len() as u32,
            first_out_row: self.sites.range.start as u32,
            out_rows: self.sites.range.len() as u32,
            ..params
        }
    }
}

/// Splits an output site's position in the grid into 32-bit keys, the least significant first. Each is `params` with
/// the weights of that key.
fn sort_keys(geometry: &Geometry, params: SiteParams) -> Vec<SiteParams> {
    let mut keys = vec![params];
    let mut weight = 1_u64;
    let axes = geometry.axes.iter().enumerate().rev().map(|(at, axis)| (Some(at), axis.out_size));
    for (axis, size) in axes.chain([(None, geometry.batch_size)]) {
        // Every key stays below NONE, which marks the steps that link nothing.
        if weight * size as u64 > u64::from(NONE) {
            keys.push(params);
            weight = 1;
        }
        let last = keys.len() - 1;
        match axis {
            Some(at) => keys[last].key_weights[at] = weight as u32,
            None => keys[last].key_batch_weight = weight as u32,
        }
        weight *= size as u64;
    }
    keys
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
