//! Numbering the output sites of a regular or transposed kernel in ascending order: by counting bits in a bitmap of the
//! grid, or by sorting where a bitmap would outweigh the voxels.

use super::hash::{SiteParams, Voxels, for_rows, steps};
use crate::error::{Result, within_limit};
use crate::ops::sparse::geometry::Geometry;
use crate::ops::sparse::rows::count_sites;
use crate::primitives::{HashParams, NONE, Scan, THREADS, fill, scan, sort};
use crate::runtime::{Device, Recording, Slot, Work, kernel};
use crate::tensor::{Part, Tensor};
use crate::wgsl::sparse::indice_pairs::rank_bits::Params as RankParams;
use crate::wgsl::sparse::indice_pairs::sites::{CLEARS_TABLE, IS_FIRST_KEY};

/// A bitmap serves grids of up to this many cells for each link that the voxels might have.
const BITMAP_CELLS_PER_LINK: usize = 1024;
/// It also serves every grid whose bitmap is this small.
const SMALL_BITMAP_CELLS: usize = 8 << 20;
/// Enough invocations to fill a large GPU. With fewer rows, each takes fewer steps.
const BUSY_THREADS: usize = 1 << 16;
/// The most steps that one invocation takes, and the most lines of the table that it clears.
const MAX_STEPS_PER_THREAD: usize = 32;
/// Enough to fill a large GPU twice.
const LISTING_WORKGROUPS: usize = 2048;
const SORTED_LINKS: &str = "the links of coords on a grid this sparse";

kernel!(MARK: SiteParams = "sparse/indice_pairs/mark");
scan!(RANK_BITS: RankParams = "sparse/indice_pairs/rank_bits");
kernel!(LINK_BY_BITMAP: SiteParams = "sparse/indice_pairs/link_by_bitmap");
kernel!(LIST_SITES: SiteParams = "sparse/indice_pairs/list_sites");
kernel!(SORT_LINKS: SiteParams = "sparse/indice_pairs/sort_links");
scan!(LINK_BY_ORDER: SiteParams = "sparse/indice_pairs/link_by_order");

fn suits_bitmap(device: &Device, links: usize, geometry: &Geometry) -> bool {
    let worth = links.saturating_mul(BITMAP_CELLS_PER_LINK).max(SMALL_BITMAP_CELLS);
    let cells = geometry.out_cells();
    cells <= worth && cells < NONE as usize && cells.div_ceil(8) <= device.buffer_limit()
}

pub fn check_room(device: &Device, rows: usize, geometry: &Geometry) -> Result<()> {
    let links = rows * steps(geometry);
    if suits_bitmap(device, links, geometry) {
        return Ok(());
    }
    within_limit(format_args!("the number of {SORTED_LINKS}"), links, Scan::MAX_ITEMS)?;
    device.check_fits(SORTED_LINKS, &[8, links])
}

/// The most output sites that `rows` voxels can have.
pub fn most_sites(rows: usize, geometry: &Geometry) -> usize {
    (rows * steps(geometry)).min(geometry.out_cells())
}

impl Voxels<'_> {
    /// Returns the output sites, of which the caller knows that there are at most `bound`.
    pub fn link_to_new_sites(&self, recording: &mut Recording, table: &[Part], bound: usize) -> Result<Tensor<i32>> {
        let (rows, columns) = (self.params.grid.rows as usize, 1 + self.geometry.axes.len());
        let links = rows * self.params.steps as usize;
        let by_bitmap = suits_bitmap(recording.device(), links, self.geometry);
        // An invocation that takes all the steps of its row can clear the row itself.
        let clears = by_bitmap && rows >= BUSY_THREADS && self.geometry.offsets <= MAX_STEPS_PER_THREAD;
        for part in table.iter().filter(|_| !clears) {
            fill(recording, &part.buffer, 0..part.range.len() * rows, NONE)?;
        }
        let flags = self.params.flags | if clears { CLEARS_TABLE as u32 } else { 0 };
        let most = [most_sites(rows, self.geometry).min(bound), self.geometry.max_sites];
        count_sites(recording, most, columns, |recording, out_coords, count| {
            let sites = out_coords.parts("a row of out_coords", columns)?;
            let keys = sort_keys(self.geometry, SiteParams { flags, ..self.params });
            if by_bitmap {
                self.link_by_bitmap(recording, keys[0], count, [table, &sites])
            } else {
                self.link_by_sorting(recording, &keys, links, count, [table, &sites])
            }
        })
    }

    fn link_by_bitmap(
        &self,
        recording: &mut Recording,
        key: SiteParams,
        count: Slot,
        [table, sites]: [&[Part]; 2],
    ) -> Result<()> {
        let quads = self.geometry.out_cells().div_ceil(128);
        let bitmap = recording.scratch("the bitmap of output sites", 16 * quads)?;
        let ranks = recording.scratch("the bitmap of output sites", 4 * quads)?;
        let steps = key.steps as usize;
        let shares = steps.min(BUSY_THREADS.div_ceil(key.grid.rows as usize)).max(steps.div_ceil(MAX_STEPS_PER_THREAD));
        let params = SiteParams { steps_per_thread: steps.div_ceil(shares) as u32, ..key };
        fill(recording, &bitmap, 0..4 * quads, 0)?;
        for_rows(recording, params, THREADS, |params| self.bind(&MARK, params).write("bitmap", &bitmap))?;

        let rank = RankParams { segments: 1, items: quads as u32, total_slot: count.index() };
        RANK_BITS
            .run(recording, 1, quads, |kernel| kernel.with(rank).read("bitmap", &bitmap).write("ranks", &ranks))?;
        for lines in table {
            for_rows(recording, params.for_lines(lines), THREADS, |params| {
                self.bind(&LINK_BY_BITMAP, params)
                    .read("bitmap", &bitmap)
                    .read("ranks", &ranks)
                    .write("table", &lines.buffer)
            })?;
        }
        for sites in sites {
            let params = SiteParams { count: quads as u32, out_rows_slot: count.index(), ..key.for_sites(sites) };
            let list = LIST_SITES.with(params).constant("AXES", params.grid.axes).read("coords", self.coords);
            let list = list.read("bitmap", &bitmap).read("ranks", &ranks).write("out_coords", &sites.buffer);
            recording.spend(sites.range.len(), Work::Loads(16));
            list.run(recording, sites.range.len().div_ceil(THREADS).min(LISTING_WORKGROUPS))?;
        }
        Ok(())
    }

    fn link_by_sorting(
        &self,
        recording: &mut Recording,
        keys: &[SiteParams],
        links: usize,
        count: Slot,
        [table, sites]: [&[Part]; 2],
    ) -> Result<()> {
        // The sort is stable, so sorting by each key in turn sorts by all. The first sort reads no order.
        let mut order = self.coords.clone();
        for (index, &key) in keys.iter().enumerate() {
            let flags = key.flags | if index == 0 { IS_FIRST_KEY as u32 } else { 0 };
            let params = SiteParams { count: links as u32, flags, ..key };
            order = sort(
                recording,
                SORTED_LINKS,
                self.bind_for_any_axes(&SORT_LINKS, params).read("order", &order),
                links,
            )?;
        }
        let params = SiteParams { segments: 1, items: links as u32, out_rows_slot: count.index(), ..self.params };
        // One dispatch writes a part of each. Where one runs out of parts, its last is written again.
        let bind = |kernel, index: usize| {
            let [lines, sites] = [table, sites].map(|parts| &parts[index.min(parts.len() - 1)]);
            let link = self.bind_for_any_axes(kernel, params.for_lines(lines).for_sites(sites)).read("order", &order);
            link.write("table", &lines.buffer).write("out_coords", &sites.buffer)
        };
        let scan = Scan::start(recording, bind(LINK_BY_ORDER.totals, 0), 1, links)?;
        (0..table.len().max(sites.len())).try_for_each(|index| scan.apply(recording, bind(LINK_BY_ORDER.apply, index)))
    }
}

impl SiteParams {
    fn for_lines(self, table: &Part) -> Self {
        Self { first_offset: table.range.start as u32, offsets: table.range.len() as u32, ..self }
    }

    fn for_sites(self, sites: &Part) -> Self {
        Self { first_out_row: sites.range.start as u32, out_rows: sites.range.len() as u32, ..self }
    }
}

/// Splits an output site's position in the grid into 32-bit keys, the least significant first. Each is `params` with
/// the weights of that key.
fn sort_keys(geometry: &Geometry, params: SiteParams) -> Vec<SiteParams> {
    let params = SiteParams { grid: HashParams { key_weights: [0; 4], key_batch_weight: 0, ..params.grid }, ..params };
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
            Some(at) => keys[last].grid.key_weights[at] = weight as u32,
            None => keys[last].grid.key_batch_weight = weight as u32,
        }
        weight *= size as u64;
    }
    keys
}
