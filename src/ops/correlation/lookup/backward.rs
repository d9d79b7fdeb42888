//! Each pixel owns its planes, so nothing is summed: a window's gradient is written out with zeros around it.

use super::{Sizes, slabs};
use crate::element::Float;
use crate::error::Result;
use crate::primitives::THREADS;
use crate::runtime::{Recording, Work, kernel};
use crate::tensor::{Part, Tensor};
use crate::wgsl::correlation::lookup::grad_volume::{Params as GradParams, ROUNDS};

kernel!(GRAD_VOLUME: GradParams = "correlation/lookup/grad_volume");

pub fn correlation_lookup_backward<T: Float>(
    recording: &mut Recording,
    grad_output: &Tensor<T>,
    coords: &Tensor<f32>,
    sizes: &Sizes,
) -> Result<Vec<Tensor<T>>> {
    let grads = (0..sizes.planes.len()).map(|level| recording.output(&sizes.volume(level)));
    let grads = grads.collect::<Result<Vec<Tensor<T>>>>()?;
    if sizes.output.contains(&0) {
        return Ok(grads);
    }
    let image_pixels = sizes.output[2] * sizes.output[3];
    let levels = grads.iter().zip(&sizes.planes).map(|(grad, [h, w])| grad.parts("one plane of a volume", h * w));
    let levels = levels.collect::<Result<Vec<_>>>()?;
    for slab in slabs::plan(recording, sizes, (coords, grad_output), (usize::MAX, Work::Products(1)), |_| ((), [0; 3]))?
    {
        let windows = slab.spread::<T>(recording)?;
        // With one key for all edges, a slab's pixels are consecutive.
        let start = slab.lead * image_pixels + slab.band.start;
        for (level, (parts, &[h, w])) in levels.iter().zip(&sizes.planes).enumerate() {
            for (part, pixels) in Part::sharing(parts, start..start + slab.pixels()) {
                let params = GradParams {
                    radius: sizes.radius as u32,
                    level: level as u32,
                    levels: levels.len() as u32,
                    plane_width: w as u32,
                    plane_height: h as u32,
                    image_pixels: image_pixels as u32,
                    in_coords: (pixels.start - slab.params.first_coords as usize * image_pixels) as u32,
                    in_windows: (pixels.start - start) as u32,
                    in_output: (pixels.start - part.range.start) as u32,
                    pixels: pixels.len() as u32,
                };
                recording.spend(pixels.len(), Work::Loads((h * w) as u64));
                let write =
                    GRAD_VOLUME.with(params).element::<T>().read("coords", slab.coords()).read("windows", &windows);
                write
                    .write("output", &part.buffer)
                    .run(recording, (pixels.len() * (h * w).div_ceil(ROUNDS)).div_ceil(THREADS))?;
            }
        }
    }
    Ok(grads)
}
