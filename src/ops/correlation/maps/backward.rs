//! The gradients of both maps, gathered in a fixed order from the gradients of the windows.
//!
//! The maps and the running sums are packed as f32, with each cell's channels side by side. Channels are independent
//! here, so maps too large for that go a slice of channels at a time.

use std::ops::Range;

use super::frames::{FrameParams, Frames, Place, room, runs};
use super::options::{Checked, Layout};
use crate::element::Float;
use crate::error::Result;
use crate::ops::correlation::lookup::Sizes;
use crate::ops::correlation::lookup::slabs::{self, Slab, SlabParams};
use crate::primitives::{Groups, THREADS, zeros};
use crate::runtime::{Buffer, Recording, Work, kernel};
use crate::tensor::Tensor;
use crate::wgsl::correlation::maps::grad_second::LANES;

/// The cells that a workgroup of `grad_second.wgsl` takes.
const STRIP: usize = 4;

kernel!(PACK: FrameParams = "correlation/maps/pack");
kernel!(UNPACK: FrameParams = "correlation/maps/unpack");
kernel!(GRAD_FIRST: SlabParams = "correlation/maps/grad_first");
kernel!(SORT_WINDOWS: SlabParams = "correlation/maps/sort_windows");
kernel!(GRAD_SECOND: SlabParams = "correlation/maps/grad_second");

pub fn gradients<T: Float>(
    recording: &mut Recording,
    grad_output: &Tensor<T>,
    maps: [&Tensor<T>; 2],
    coords: &Tensor<f32>,
    checked: &Checked,
    sizes: &Sizes,
    wanted: [bool; 2],
) -> Result<[Tensor<T>; 2]> {
    let grads = [zeros(recording, &maps[0].shape())?, zeros(recording, &maps[1].shape())?];
    let layout = &checked.layout;
    if sizes.output.contains(&0) || layout.channels == 0 {
        return Ok(grads);
    }
    let frames = Frames::both(recording, maps, checked)?;
    let slots: Vec<_> = checked.pairs.iter().map(|pair| [0, 1].map(|side| frames[side].slot(pair[side]))).collect();
    let turns = turns(&slots);
    let limit = recording.device().buffer_limit();
    let max_edges = limit / 4 / (corner_keys(layout) + 1);
    let all_quads = layout.channels.div_ceil(4);
    let most_quads = (limit / 16 / layout.image_pixels().max(layout.cells())).max(1);
    // Both gathers load for each product, which makes it several times as slow as one in a box.
    let work = Work::Products(8 * layout.products_per_pixel() as u64);
    for start in (0..all_quads).step_by(most_quads) {
        let quads = start..all_quads.min(start + most_quads);
        let first = Packed::new::<T>(recording, &frames[0], &quads)?;
        let second = Packed::new::<T>(recording, &frames[1], &quads)?;
        let describe = |edge: usize| {
            let [i, j] = [&first.features[slots[edge][0]], &second.features[slots[edge][1]]];
            ((turns[edge], i.buffer.id(), j.buffer.id()), [i.index, j.index, 0])
        };
        for mut slab in slabs::plan(recording, sizes, (coords, grad_output), (max_edges, work), describe)? {
            recording.spend(slab.pixels(), work);
            slab.params = SlabParams { depth: quads.len() as u32, ..layout.complete(slab.params) };
            let [i, j] = slots[slab.lead];
            let windows = slab.spread::<T>(recording)?;
            let gather = slab
                .bind(&GRAD_FIRST, slab.params)
                .read("windows", &windows)
                .read("second", &second.features[j].buffer);
            gather
                .write("grad_first", &first.sums[i].buffer)
                .run(recording, (slab.pixels() * quads.len()).div_ceil(THREADS))?;
            add_to_second(recording, layout, &slab, &windows, &first.features[i].buffer, &second.sums[j].buffer)?;
        }
        for side in (0..2).filter(|&side| wanted[side]) {
            [&first, &second][side].unpack(recording, &grads[side], [1, layout.levels][side], layout.scale)?;
        }
    }
    Ok(grads)
}

/// How many earlier edges share each edge's two frames. Edges with the same turns share no frame, so one dispatch
/// can add to all of theirs.
fn turns(slots: &[[usize; 2]]) -> Vec<[usize; 2]> {
    let mut seen = vec![[0; 2]; slots.len()];
    let take_turn = |pair: &[usize; 2]| {
        [0, 1].map(|side| {
            seen[pair[side]][side] += 1;
            seen[pair[side]][side] - 1
        })
    };
    slots.iter().map(take_turn).collect()
}

/// The keys of one edge: see `corners.wgsl`.
pub fn corner_keys(layout: &Layout) -> usize {
    layout
        .planes()
        .map(|[h, w]| (h + layout.span() - 1).saturating_mul(w + layout.span() - 1))
        .fold(0, usize::saturating_add)
}

/// Sorts a slab's windows by where they start, so that each cell of `fmap2` finds those that touch it.
fn add_to_second(
    recording: &mut Recording,
    layout: &Layout,
    slab: &Slab,
    windows: &Buffer,
    first: &Buffer,
    sums: &Buffer,
) -> Result<()> {
    let entries = slab.pixels() * layout.levels;
    let tiles = slab.bind(&SORT_WINDOWS, SlabParams { count: entries as u32, ..slab.params });
    let groups =
        Groups::by_key(recording, "the windows of coords", (tiles, entries), slab.edges * corner_keys(layout))?;

    let strips: usize = layout.planes().map(|[h, w]| h * w.div_ceil(STRIP)).sum();
    let gather = slab.bind(&GRAD_SECOND, SlabParams { count: strips as u32, ..slab.params });
    let gather = groups.bind(gather).read("windows", windows).read("first", first).write("grad_second", sums);
    gather.run(recording, strips * slab.edges * (slab.params.depth as usize).div_ceil(LANES))
}

/// A slice of the channels of a map's used frames, and the sums of its gradient, laid out alike.
struct Packed<'a> {
    frames: &'a Frames,
    features: Vec<Place>,
    sums: Vec<Place>,
    params: FrameParams,
}

impl<'a> Packed<'a> {
    fn new<T: Float>(recording: &mut Recording, frames: &'a Frames, quads: &Range<usize>) -> Result<Self> {
        const WHAT: &str = "four channels of one frame of fmap1 or fmap2";
        let params = FrameParams { first_channel: 4 * quads.start as u32, quads: quads.len() as u32, ..frames.params };
        let (count, floats) = (frames.maps.len(), params.cells as usize * quads.len() * 4);
        let features = room(recording, WHAT, count, floats)?;
        let sums = zeros::<f32>(recording, &[count, floats])?.parts(WHAT, floats)?;
        let sums = (0..count).map(|slot| Place::of(&sums, slot)).collect();
        for (start, count) in runs(&[&frames.maps, &frames.pooled, &features]) {
            let [map, pooled, packed] = [&frames.maps, &frames.pooled, &features].map(|list| &list[start]);
            let params = FrameParams {
                frames: count as u32,
                first_map: map.index as u32,
                first_pooled: pooled.index as u32,
                first_packed: packed.index as u32,
                ..params
            };
            recording.spend(count * floats, Work::Loads(2));
            let pack = PACK
                .with(params)
                .constant("HALF", size_of::<T>() == 2)
                .read("maps", &map.buffer)
                .read("pooled", &pooled.buffer);
            pack.write("packed", &packed.buffer).run(recording, workgroups(&params, params.cells))?;
        }
        Ok(Self { frames, features, sums, params })
    }

    fn unpack<T: Float>(&self, recording: &mut Recording, grad: &Tensor<T>, levels: usize, scale: f32) -> Result<()> {
        let parts = grad.parts("one frame of a gradient", grad.shape()[1..].iter().product())?;
        let outputs: Vec<_> = self.frames.numbers.iter().map(|&frame| Place::of(&parts, frame)).collect();
        for (start, count) in runs(&[&self.sums, &outputs]) {
            let (sums, output) = (&self.sums[start], &outputs[start]);
            let params = FrameParams {
                frames: count as u32,
                first_map: output.index as u32,
                first_packed: sums.index as u32,
                level: levels as u32,
                scale,
                ..self.params
            };
            recording.spend(workgroups(&params, params.cells), Work::Loads(8 * THREADS as u64));
            let unpack =
                UNPACK.with(params).element::<T>().read("packed", &sums.buffer).write("output", &output.buffer);
            unpack.run(recording, workgroups(&params, params.plane_width * params.plane_height))?;
        }
        Ok(())
    }
}

/// See `share_of` in `frames.wgsl`.
fn workgroups(params: &FrameParams, cells: u32) -> usize {
    let per_frame = cells.next_multiple_of(8) as usize * params.quads.next_multiple_of(4) as usize;
    (params.frames as usize * per_frame).div_ceil(THREADS)
}
