//! Finding each edge's frames in the maps' buffers, and pooling the frames of `fmap2` that edges use.

use super::options::{Checked, Layout};
use crate::element::Float;
use crate::error::Result;
use crate::ops::correlation::lookup::slabs::SlabParams;
use crate::primitives::THREADS;
use crate::runtime::{Buffer, Recording, Work, kernel};
use crate::tensor::{Part, Tensor};
pub use crate::wgsl::correlation::maps::frames::Params as FrameParams;

kernel!(POOL: FrameParams = "correlation/maps/pool");

/// Where a frame is: a buffer of whole frames, and its number among them.
#[derive(Clone)]
pub struct Place {
    pub buffer: Buffer,
    pub index: usize,
}

impl Place {
    pub fn of(parts: &[Part], frame: usize) -> Self {
        let part = Part::holding(parts, frame);
        Self { buffer: part.buffer.clone(), index: frame - part.range.start }
    }
}

/// A frame of `fmap1`, a frame of `fmap2`, and the coarser levels of the second.
#[derive(Clone)]
pub struct Edge {
    pub first: Place,
    pub second: Place,
    pub pooled: Place,
}

impl Edge {
    /// Edges with the same buffers can share a dispatch.
    pub fn buffers(&self) -> [u64; 3] {
        [&self.first, &self.second, &self.pooled].map(|place| place.buffer.id())
    }

    pub fn indices(&self) -> [usize; 3] {
        [&self.first, &self.second, &self.pooled].map(|place| place.index)
    }

    pub fn holding_level(&self, level: usize) -> &Buffer {
        if level == 0 { &self.second.buffer } else { &self.pooled.buffer }
    }
}

/// The frames of one map that edges use, in ascending order, and their levels.
pub struct Frames {
    pub numbers: Vec<usize>,
    pub maps: Vec<Place>,
    pub pooled: Vec<Place>,
    pub params: FrameParams,
}

impl Frames {
    /// The frames of `fmap1` and of `fmap2`.
    pub fn both<T: Float>(
        recording: &mut Recording,
        [fmap1, fmap2]: [&Tensor<T>; 2],
        checked: &Checked,
    ) -> Result<[Self; 2]> {
        let used = |side: usize| checked.pairs.iter().map(|pair| pair[side]).collect();
        let unpooled = Layout { plane: checked.layout.image, levels: 1, ..checked.layout };
        Ok([
            Self::pool(recording, "one frame of fmap1", fmap1, used(0), &unpooled)?,
            Self::pool(recording, "one frame of fmap2", fmap2, used(1), &checked.layout)?,
        ])
    }

    fn pool<T: Float>(
        recording: &mut Recording,
        what: &str,
        maps: &Tensor<T>,
        mut numbers: Vec<usize>,
        layout: &Layout,
    ) -> Result<Self> {
        numbers.sort_unstable();
        numbers.dedup();
        let ([h, w], channels) = (layout.plane, layout.channels);
        let parts = maps.parts(what, channels * h * w)?;
        let maps: Vec<_> = numbers.iter().map(|&frame| Place::of(&parts, frame)).collect();
        let pooled = room(recording, what, maps.len(), channels * (layout.cells() - h * w))?;
        let params = FrameParams {
            plane_width: w as u32,
            plane_height: h as u32,
            cells: layout.cells() as u32,
            depth: channels as u32,
            ..FrameParams::default()
        };
        for (start, frames) in runs(&[&maps, &pooled]) {
            let (map, pooled) = (&maps[start], &pooled[start]);
            for (level, [h, w]) in layout.planes().enumerate().skip(1) {
                let params = FrameParams {
                    frames: frames as u32,
                    first_map: map.index as u32,
                    first_pooled: pooled.index as u32,
                    level: level as u32,
                    ..params
                };
                recording.spend(frames * channels * h * w, Work::Loads(5));
                let pool = POOL.with(params).constant("HALF", size_of::<T>() == 2).read("maps", &map.buffer);
                pool.write("pooled", &pooled.buffer).run(recording, (frames * channels * h * w).div_ceil(THREADS))?;
            }
        }
        Ok(Self { numbers, maps, pooled, params })
    }

    /// The position of a used frame in the lists.
    pub fn slot(&self, frame: usize) -> usize {
        self.numbers.partition_point(|&number| number < frame)
    }
}

/// Pools `fmap2`, and returns the edges. The maps themselves are read where they are.
pub fn prepare<T: Float>(
    recording: &mut Recording,
    fmap1: &Tensor<T>,
    fmap2: &Tensor<T>,
    checked: &Checked,
) -> Result<Vec<Edge>> {
    let [first, second] = Frames::both(recording, [fmap1, fmap2], checked)?;
    let edge = |&[i, j]: &[usize; 2]| Edge {
        first: first.maps[first.slot(i)].clone(),
        second: second.maps[second.slot(j)].clone(),
        pooled: second.pooled[second.slot(j)].clone(),
    };
    Ok(checked.pairs.iter().map(edge).collect())
}

/// Room for `frames` frames of so many f32 each. `what` names one in errors.
pub fn room(recording: &mut Recording, what: &str, frames: usize, floats: usize) -> Result<Vec<Place>> {
    let parts = recording.output::<f32>(&[frames, floats])?.parts(what, floats)?;
    Ok((0..frames).map(|frame| Place::of(&parts, frame)).collect())
}

/// The start and length of each run of frames that follow one another in every list.
pub fn runs(lists: &[&[Place]]) -> Vec<(usize, usize)> {
    let follows = |a: &Place, b: &Place| a.buffer.id() == b.buffer.id() && a.index + 1 == b.index;
    let slots: Vec<_> = (0..lists[0].len()).collect();
    let runs = slots.chunk_by(|&a, &b| lists.iter().all(|list| follows(&list[a], &list[b])));
    runs.map(|run| (run[0], run.len())).collect()
}

impl Layout {
    /// A slab's parameters, with what they say of the maps filled in.
    pub fn complete(&self, params: SlabParams) -> SlabParams {
        SlabParams {
            plane_width: self.plane[1] as u32,
            plane_height: self.plane[0] as u32,
            cells: self.cells() as u32,
            depth: self.channels as u32,
            scale: self.scale,
            ..params
        }
    }
}
