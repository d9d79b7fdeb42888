//! One dispatch reads up to four levels. More are needed only where a tensor passes from one buffer to the next.

use std::ops::Range;

use super::Sizes;
use crate::element::Float;
use crate::error::Result;
use crate::runtime::{Dispatch, Params, Recording, Work, kernel};
use crate::tensor::{Part, Tensor};
use crate::wgsl::correlation::lookup::blend::PIXELS as TILE_PIXELS;
use crate::wgsl::correlation::lookup::lookup::Params as LookupParams;

const LEVELS_AT_ONCE: usize = 4;
/// Wider windows are read in tiles of this side, which fit workgroup memory.
const MAX_TILE_SIDE: usize = 9;

kernel!(LOOKUP: LookupParams = "correlation/lookup/lookup");

pub fn correlation_lookup<T: Float>(
    recording: &mut Recording,
    volumes: &[Tensor<T>],
    coords: &Tensor<f32>,
    sizes: &Sizes,
) -> Result<Tensor<T>> {
    let output = recording.output(&sizes.output)?;
    if sizes.output.contains(&0) {
        return Ok(output);
    }
    let [batch, channels, height, width] = sizes.output;
    let image_pixels = height * width;
    // From here on, ranges count pixels through the whole batch, but those of the output count channel planes.
    let mut coords = coords.parts("one image of coords", 2 * image_pixels)?;
    coords.iter_mut().for_each(|part| part.range = part.range.start * image_pixels..part.range.end * image_pixels);
    let outputs = output.parts("one channel of the output", image_pixels)?;
    let mut levels = vec![];
    for (volume, [h, w]) in volumes.iter().zip(&sizes.planes) {
        let mut parts = volume.parts("one plane of a volume", h * w)?;
        if h * w == 0 {
            parts[0].range = 0..batch * image_pixels;
        }
        levels.push(parts);
    }

    for (group, (levels, planes)) in levels.chunks(LEVELS_AT_ONCE).zip(sizes.planes.chunks(LEVELS_AT_ONCE)).enumerate()
    {
        // Spare bindings repeat the last level.
        let each_binding = [0, 1, 2, 3].map(|level: usize| level.min(levels.len() - 1));
        for output in &outputs {
            let images = output.range.start / channels..output.range.end.div_ceil(channels);
            let pixels = images.start * image_pixels..images.end * image_pixels;
            for pixels in cut_at_parts(pixels, levels.iter().chain([&coords])) {
                let volumes = each_binding.map(|level| Part::holding(&levels[level], pixels.start));
                let coords = Part::holding(&coords, pixels.start);
                let params = LookupParams {
                    heights: each_binding.map(|level| planes[level][0] as u32),
                    widths: each_binding.map(|level| planes[level][1] as u32),
                    first_planes: volumes.map(|part| part.range.start as u32),
                    first_level: (group * LEVELS_AT_ONCE) as u32,
                    levels: levels.len() as u32,
                    radius: sizes.radius as u32,
                    image_pixels: image_pixels as u32,
                    channels: channels as u32,
                    first_pixel: pixels.start as u32,
                    pixels: pixels.len() as u32,
                    first_coords: coords.range.start as u32,
                    first_output: output.range.start as u32,
                    outputs: output.range.len() as u32,
                };
                let lookup =
                    LOOKUP.with(params).element::<T>().write("output", &output.buffer).read("coords", &coords.buffer);
                let named = ["volume0", "volume1", "volume2", "volume3"].into_iter().zip(volumes);
                let lookup = named.fold(lookup, |lookup, (name, part)| lookup.read(name, &part.buffer));
                blend(recording, lookup, sizes.side, pixels.len(), levels.len())?;
            }
        }
    }
    Ok(output)
}

/// Runs a kernel made from `blend.wgsl` on windows of `side` offsets each way.
pub fn blend<P: Params>(
    recording: &mut Recording,
    kernel: Dispatch<'_, P>,
    side: usize,
    pixels: usize,
    levels: usize,
) -> Result<()> {
    let tiles = side.div_ceil(MAX_TILE_SIDE);
    let kernel = kernel.constant("SIDE", side.div_ceil(tiles) as u32);
    recording.spend(pixels, Work::Loads((levels * side * side) as u64 * 2));
    kernel.run(recording, pixels.div_ceil(TILE_PIXELS) * levels * tiles * tiles)
}

/// Cuts `range` so that each piece lies within one part of every tensor.
fn cut_at_parts<'a>(range: Range<usize>, tensors: impl Iterator<Item = &'a Vec<Part>>) -> Vec<Range<usize>> {
    let inner = tensors.flatten().map(|part| part.range.start).filter(|start| range.contains(start));
    let mut cuts: Vec<_> = inner.chain([range.start, range.end]).collect();
    cuts.sort_unstable();
    cuts.dedup();
    cuts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}
