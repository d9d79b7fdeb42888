//! Lookups without a volume. For each slab, dot products fill the windows, which are then blended.

use std::ops::Range;

use super::frames::Edge;
use super::options::Layout;
use crate::element::Float;
use crate::error::Result;
use crate::ops::correlation::lookup::Sizes;
use crate::ops::correlation::lookup::gpu::blend;
use crate::ops::correlation::lookup::slabs::{self, Slab, SlabParams, TILE_ROWS};
use crate::primitives::zeros;
use crate::runtime::{Buffer, Recording, Work, kernel};
use crate::tensor::Tensor;
use crate::wgsl::correlation::maps::survey::{MAX_BOX_SPARE, MAX_BOX_WINDOWS};

/// The width of a tile in `tiles.wgsl`.
const TILE_COLUMNS: usize = 8;
/// As in `dense.wgsl`.
const CHUNK: usize = 256;

kernel!(SURVEY: SlabParams = "correlation/maps/survey");
kernel!(DENSE: SlabParams = "correlation/maps/dense");
kernel!(BLEND: SlabParams = "correlation/maps/blend_windows");

pub fn lookup<T: Float>(
    recording: &mut Recording,
    layout: &Layout,
    edges: &[Edge],
    coords: &Tensor<f32>,
    sizes: &Sizes,
) -> Result<Tensor<T>> {
    if sizes.output.contains(&0) || layout.channels == 0 {
        return zeros(recording, &sizes.output);
    }
    let output = recording.output(&sizes.output)?;
    let describe = |edge: usize| (edges[edge].buffers(), edges[edge].indices());
    // Boxes hold about three times the products that their windows need, and at worst four times that.
    let work = Work::Products(3 * layout.products_per_pixel() as u64);
    for slab in slabs::plan(recording, sizes, (coords, &output), (usize::MAX, work), describe)? {
        recording.spend(slab.pixels(), work);
        let windows = multiply(recording, layout, &slab, &edges[slab.lead], size_of::<T>() == 2)?;
        for (output, params) in slab.outputs() {
            let kernel = slab
                .bind(&BLEND, layout.complete(params))
                .element::<T>()
                .read("windows", &windows)
                .write("output", output);
            blend(recording, kernel, sizes.side, slab.pixels(), layout.levels)?;
        }
    }
    Ok(output)
}

/// Fills a slab's windows. `lead` is any of its edges.
fn multiply(recording: &mut Recording, layout: &Layout, slab: &Slab, lead: &Edge, is_half: bool) -> Result<Buffer> {
    let width = layout.image[1];
    let rows = slab.band.end.div_ceil(width) - slab.band.start / width;
    let tiles = slab.edges * width.div_ceil(TILE_COLUMNS) * rows.div_ceil(TILE_ROWS);
    let windows = slab.windows(recording)?;
    let boxes = recording.scratch("the boxes of the tiles of fmap1", 16 * tiles * layout.levels)?;
    let params = layout.complete(slab.params);
    let bind = |kernel, params| {
        slab.bind(kernel, params).constant("HALF", is_half).write("windows", &windows).read("fmap1", &lead.first.buffer)
    };

    let survey = bind(&SURVEY, SlabParams { count: tiles as u32, ..params });
    survey
        .read("fmap2", &lead.second.buffer)
        .read("pooled", &lead.pooled.buffer)
        .write("boxes", &boxes)
        .run(recording, tiles)?;
    for levels in [0..1, 1..layout.levels].into_iter().filter(|levels| !levels.is_empty()) {
        let shares = workgroups_per_tile(layout, levels.clone(), recording.device().adapter().loop_budget());
        let (first_level, end_level) = (levels.start as u32, levels.end as u32);
        let dense = bind(&DENSE, SlabParams { first_level, end_level, count: shares as u32, ..params });
        let dense = dense
            .constant("HALF_SECOND", is_half && levels.start == 0)
            .read("second", lead.holding_level(levels.start));
        dense.read("boxes", &boxes).run(recording, tiles * shares)?;
    }
    Ok(windows)
}

/// Enough for each to take one chunk of a smooth flow's boxes, and not too many of the largest boxes.
fn workgroups_per_tile(layout: &Layout, levels: Range<usize>, loop_budget: usize) -> usize {
    let (mut usual, mut most) = (0, 0);
    for (level, [h, w]) in layout.planes().enumerate().take(levels.end).skip(levels.start) {
        let grown = |tile_side: usize| layout.span() + ((tile_side + TILE_ROWS) >> level);
        usual += h.min(grown(TILE_ROWS)) * w.min(grown(TILE_COLUMNS));
        most += (h * w).min(MAX_BOX_WINDOWS * layout.reach([h, w]) + MAX_BOX_SPARE);
    }
    let chunks_within_limit = loop_budget / (layout.channels / 2 + 100);
    usual.div_ceil(CHUNK).max(most.div_ceil(CHUNK).div_ceil(chunks_within_limit))
}
