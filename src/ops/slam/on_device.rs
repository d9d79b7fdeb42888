//! The family's arguments on a device, and work on arrays that span several buffers.

use std::ops::Range;

use ndarray::Array2;

use super::keyframes::Keyframes;
use crate::element::Element;
use crate::error::Result;
use crate::fallible;
use crate::runtime::{Buffer, Dispatch, Params, Recording, Work};
use crate::tensor::{Part, Tensor};
use crate::wgsl::slam::tiles::TILE;

/// `poses`, `disps` and `intrinsics`.
pub type Tensors<'a> = [&'a Tensor<f32>; 3];

pub fn shapes(recording: &Recording, [poses, disps, intrinsics]: Tensors<'_>) -> Result<[Vec<usize>; 3]> {
    let accept = |name, tensor| recording.accept(name, tensor);
    Ok([accept("poses", poses)?, accept("disps", disps)?, accept("intrinsics", intrinsics)?])
}

/// What `cameras.wgsl` reads.
#[derive(Clone, Copy)]
pub struct Cameras<'a> {
    poses: &'a Buffer,
    intrinsics: &'a Buffer,
}

impl<'a> Cameras<'a> {
    pub fn new([poses, _, intrinsics]: Tensors<'a>) -> Result<Self> {
        Ok(Self { poses: poses.whole("poses")?, intrinsics: intrinsics.whole("intrinsics")? })
    }

    pub fn bind<P: Params>(self, dispatch: Dispatch<'a, P>) -> Dispatch<'a, P> {
        dispatch.read("poses", self.poses).read("intrinsics", self.intrinsics)
    }
}

/// The workgroups of `tiles.wgsl` for so many maps.
pub fn tiles(maps: usize, sizes: Keyframes) -> usize {
    maps * sizes.pixels().div_ceil(TILE)
}

/// A tensor's parts, with ranges along its first axis.
pub fn rows_of<T: Element>(name: &str, tensor: &Tensor<T>) -> Result<Vec<Part>> {
    let shape = tensor.shape();
    let mut parts = tensor.parts(&format!("one entry of {name}"), shape[1..].iter().product())?;
    if shape.contains(&0) {
        parts[0].range = 0..shape[0];
    }
    // A finished count may leave room unused.
    parts.iter_mut().for_each(|part| part.range.end = part.range.end.min(shape[0]));
    Ok(parts)
}

/// Uploads lists of frames, side by side.
pub fn upload_frames<const N: usize>(recording: &Recording, lists: [&[usize]; N]) -> Result<Vec<Part>> {
    let mut rows: Array2<i32> = fallible::zeros((lists[0].len(), N))?;
    let (entries, _) = rows.as_slice_mut().expect("it is new").as_chunks_mut::<N>();
    entries.iter_mut().enumerate().for_each(|(at, entry)| *entry = lists.map(|list| list[at] as i32));
    rows_of("the frames", &recording.device().upload(&rows)?)
}

/// The parts of `disps` that hold any of `frames`.
pub fn used_parts<'a>(disps: &'a [Part], frames: &[usize]) -> Vec<&'a Part> {
    let mut is_used = vec![disps.len() == 1; disps.len()];
    if disps.len() > 1 {
        frames.iter().for_each(|&frame| is_used[disps.partition_point(|part| part.range.end <= frame)] = true);
    }
    disps.iter().zip(is_used).filter_map(|(part, is_used)| is_used.then_some(part)).collect()
}

/// A row, as a buffer and a number among its rows.
pub type Place<'a> = (&'a Buffer, u32);

pub fn place(parts: &[Part], row: usize) -> Place<'_> {
    let part = Part::holding(parts, row);
    (&part.buffer, (row - part.range.start) as u32)
}

/// Calls `record` on runs of `rows` that each lie in one part of every list, and fit a submission at `work` a row.
pub fn in_runs<'a, const N: usize>(
    recording: &mut Recording,
    (rows, work): (usize, Work),
    lists: [&'a [Part]; N],
    mut record: impl FnMut(&mut Recording, Range<usize>, [Place<'a>; N]) -> Result<()>,
) -> Result<()> {
    let mut start = 0;
    while start < rows {
        let end = lists.iter().map(|parts| Part::holding(parts, start).range.end).fold(rows, usize::min);
        recording.in_pieces(start..end, (1, work), |recording, run| {
            record(recording, run.clone(), lists.map(|parts| place(parts, run.start)))
        })?;
        start = end;
    }
    Ok(())
}
