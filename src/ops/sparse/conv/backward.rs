//! The features' gradient is the forward product along the reversed links. The other two are sums over all rows: each
//! is cut into slices that one workgroup or invocation owns, and the slices are added in order.

use super::gpu::Product;
use super::{ConvGradientTensors, ConvGradients};
use crate::element::Float;
use crate::error::Result;
use crate::ops::sparse::pass::{Band, Epilogue, Pass, PassParams, finish, passes};
use crate::ops::sparse::site_map::{Layer, SiteMap};
use crate::primitives::{THREADS, fill, in_whole_quads};
use crate::runtime::{Buffer, Recording, Work, kernel};
use crate::tensor::{Rows, Tensor};

/// Enough to fill a large GPU, although offsets differ in their number of links.
const WEIGHT_WORKGROUPS: usize = 4096;
/// The fewest rows that are worth a slice.
const MIN_SLICE_ROWS: usize = 512;
const MAX_SLICES: usize = 1024;
const MAX_TILE: usize = 64;

kernel!(GRAD_WEIGHT: PassParams = "sparse/conv/grad_weight");
kernel!(GRAD_BIAS: PassParams = "sparse/conv/grad_bias");

pub fn gradients<T: Float>(
    recording: &mut Recording,
    grad_output: &Tensor<T>,
    features: &Tensor<T>,
    map: &SiteMap,
    weight: &Tensor<T>,
    layer: Layer,
    wanted: [bool; 3],
) -> Result<ConvGradientTensors<T>> {
    let (offsets, in_channels, out_channels) = (map.by_output.offsets, layer.channels, weight.shape()[0]);
    let (grad_output, features) = (&in_whole_quads(recording, grad_output)?, &in_whole_quads(recording, features)?);
    let grad_features = wanted[0].then(|| {
        let product = Product {
            table: &map.by_input.ordered(recording, layer.inputs)?,
            rows: layer.inputs,
            sources: (grad_output, layer.outputs),
            weight: weight.whole("weight")?,
            weight_steps: [1, in_channels, offsets * in_channels],
            out_channels: in_channels,
            epilogue: Epilogue::default(),
        };
        product.record(recording)
    });
    let grad_features = grad_features.unwrap_or_else(|| recording.output(&[0]))?;

    let params = PassParams::new(layer.outputs, in_channels, out_channels);
    let sources = Band::cut(features, layer.inputs.capacity, usize::MAX)?;
    let rows = map.by_output.likely_rows(layer.outputs);
    let tile = in_channels.max(out_channels).next_power_of_two().clamp(16, MAX_TILE);
    let tiles = out_channels.div_ceil(tile) * in_channels.div_ceil(tile);
    // A smaller tile saves products, but not the listing of links.
    let work_of = |lines: usize| Work::Products(lines as u64 * (tiles * MAX_TILE * MAX_TILE) as u64);
    // A row takes an invocation little more than one iteration.
    let slice_rows = recording.device().adapter().loop_budget() / 2;
    let slices = rows.div_ceil(MIN_SLICE_ROWS).min(WEIGHT_WORKGROUPS.div_ceil(offsets * tiles));
    let grad_weight = wanted[1].then(|| {
        sum_in_slices(recording, &weight.shape(), slices, |recording, slices, sums| {
            let is_aligned = in_channels.is_multiple_of(4) && out_channels.is_multiple_of(4);
            let most_rows = slices.saturating_mul(slice_rows).min(recording.device().most_items(work_of(offsets)));
            for band in Band::cut(grad_output, layer.outputs.capacity, most_rows)? {
                let params = PassParams { slices: slices as u32, ..params.for_band(&band) };
                for Pass { params, table, source } in passes(params, &map.by_output, &sources, offsets) {
                    let dispatch = GRAD_WEIGHT.with(params).element::<T>().constant("IS_ALIGNED", is_aligned);
                    let workgroups = params.lines() * tiles * slices;
                    recording.spend(band.rows.len(), work_of(params.lines()));
                    dispatch
                        .constant("TILE", tile as u32)
                        .read("table", table)
                        .read("features", &sources[source].buffer)
                        .read("grad_output", &band.buffer)
                        .write("sums", sums)
                        .run(recording, workgroups)?;
                }
            }
            Ok(())
        })
    });
    let grad_weight = grad_weight.unwrap_or_else(|| recording.output(&[0]))?;
    let grad_bias = wanted[2].then(|| {
        sum_in_slices(recording, &[out_channels], rows.div_ceil(64), |recording, slices, sums| {
            for band in Band::cut(grad_output, layer.outputs.capacity, slices.saturating_mul(slice_rows))? {
                let params = PassParams { slices: slices as u32, ..params.for_band(&band) };
                let dispatch =
                    GRAD_BIAS.with(params).element::<T>().read("grad_output", &band.buffer).write("sums", sums);
                dispatch.run(recording, (slices * out_channels).div_ceil(THREADS))?;
            }
            Ok(())
        })
    });
    let grad_bias = grad_bias.unwrap_or_else(|| recording.output(&[0]))?;
    Ok(ConvGradients { features: grad_features, weight: grad_weight, bias: grad_bias })
}

/// A tensor that is the sum of about `slices` f32 copies. They start as zeros, and `add` is told how many they are.
fn sum_in_slices<T: Float>(
    recording: &mut Recording,
    shape: &[usize],
    slices: usize,
    add: impl FnOnce(&mut Recording, usize, &Buffer) -> Result<()>,
) -> Result<Tensor<T>> {
    let elements: usize = shape.iter().product();
    let slices = slices.min(recording.device().buffer_limit() / (4 * elements)).clamp(1, MAX_SLICES);
    let sums = recording.scratch("the gradient of weight in f32", 4 * slices * elements)?;
    fill(recording, &sums, 0..slices * elements, 0)?;
    add(recording, slices, &sums)?;

    let output = recording.output(shape)?;
    let one_row = PassParams::new(Rows { capacity: 1, slot: None }, 0, elements);
    let params = PassParams { end_row: 1, end_position: 1, slices: slices as u32, ..one_row };
    finish::<T>(recording, params, &sums, Epilogue::default(), output.whole("a gradient")?)?;
    Ok(output)
}
