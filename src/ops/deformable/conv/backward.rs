//! The samples' gradients are a product, made for as many images and channels at a time as a budget allows. Those of the
//! features and the places follow from them. The weight's and the bias's are summed in slices, which are added in order.

use std::ops::Range;

use super::gpu::{Call, Inputs, LayerParams, Product, Tile};
use super::layer::Layer;
use super::{DeformConvGradientTensors, DeformConvGradients, Wanted};
use crate::element::Float;
use crate::error::Result;
use crate::ops::deformable::images::{Images, batches};
use crate::ops::deformable::maps::{invocations, level_table};
use crate::ops::deformable::spread::{BlocksParams, Gradient, QUAD_BYTES, Spread};
use crate::primitives::{NONE, THREADS, fill, zeros};
use crate::runtime::{Buffer, Device, Dispatch, Recording, Work, kernel};
use crate::tensor::Tensor;
use crate::wgsl::MapsParams;
use crate::wgsl::deformable::conv::product::DEPTH;

/// A smaller budget would only add dispatches.
const MIN_BUDGET: usize = 4 << 20;
/// Fewer images are taken at a time before fewer quads than this are.
const MIN_QUADS: usize = 16;
/// Enough small tiles to fill a large GPU.
const WEIGHT_TILES: usize = 1024;
/// The fewest steps that are worth a slice, and the most that it takes in one dispatch.
const SLICE_STEPS: [usize; 2] = [8, 4096];
/// The pixels of one invocation in a slice of the bias's gradient.
const BIAS_PIXELS: usize = 32;

kernel!(GRAD_SAMPLES: LayerParams = "deformable/conv/grad_samples");
kernel!(GRAD_PLACES: LayerParams = "deformable/conv/grad_places");
kernel!(LIST: LayerParams = "deformable/conv/samples" + "deformable/spread/list");
kernel!(SUM_BLOCKS: BlocksParams = "deformable/conv/rows" + "deformable/spread/sum_blocks");
kernel!(GATHER: BlocksParams = "deformable/conv/rows" + "deformable/spread/gather");
kernel!(GRAD_WEIGHT: LayerParams = "deformable/conv/grad_weight");
kernel!(GRAD_BIAS: LayerParams = "deformable/conv/grad_bias");
kernel!(FINISH: LayerParams = "deformable/conv/finish");

pub fn gradients<T: Float>(
    recording: &mut Recording,
    grad_output: &Tensor<T>,
    inputs: &Inputs<'_, T>,
    layer: &Layer,
    wanted: Wanted,
) -> Result<DeformConvGradientTensors<T>> {
    let features = recording.output(if wanted.features { &layer.features } else { &[0] })?;
    let offsets = recording.output(if wanted.places { &layer.offsets } else { &[0] })?;
    let mask = inputs.mask.filter(|_| wanted.places).map(|_| recording.output(&layer.mask)).transpose()?;
    if layer.output[0] == 0 {
        let (weight, bias) = (zeros(recording, &layer.weight)?, zeros(recording, &layer.weight[..1])?);
        return Ok(DeformConvGradients { features, offsets, weight, mask, bias });
    }
    let call = Call::new(recording, inputs, grad_output, layer)?;
    if wanted.features || wanted.places {
        let targets = Targets {
            features: wanted.features.then(|| Images::of(&features)).transpose()?,
            offsets: wanted.places.then(|| Images::of(&offsets)).transpose()?,
            mask: mask.as_ref().map(Images::of).transpose()?,
        };
        call.through_samples(recording, &targets)?;
    }
    let weight = if wanted.weight { call.grad_weight(recording) } else { recording.output(&[0]) }?;
    let bias = if wanted.bias { call.grad_bias(recording) } else { recording.output(&[0]) }?;
    Ok(DeformConvGradients { features, offsets, weight, mask, bias })
}

/// Those wanted of the gradients that follow from the samples'.
struct Targets {
    features: Option<Images>,
    offsets: Option<Images>,
    mask: Option<Images>,
}

impl<T: Float> Call<'_, T> {
    /// The bytes for the samples' gradients, and later for the weight's slices: twice those of the inputs.
    fn budget(&self, device: &Device) -> usize {
        let layer = self.layer;
        let sizes = [(layer.features, size_of::<T>()), (layer.output, size_of::<T>()), (layer.offsets, 4)];
        let bytes: u64 = sizes.iter().map(|(shape, each)| shape.iter().product::<usize>() as u64 * *each as u64).sum();
        (2 * bytes).max(MIN_BUDGET as u64).min(device.buffer_limit() as u64) as usize
    }

    fn through_samples(&self, recording: &mut Recording, targets: &Targets) -> Result<()> {
        let (layer, device) = (self.layer, recording.device());
        let [images, channels, height, width] = layer.features;
        let (room, head_quads) = (self.budget(device) / QUAD_BYTES, layer.quads(channels / layer.heads));
        let most = (room / head_quads.min(MIN_QUADS) / layer.samples())
            .min(Spread::most_images(device, layer.samples(), layer.keys()))
            .min(self.most_images(device));
        let weight = self.packed_weight(recording, true)?;
        let (first_levels, levels) = level_table(recording, &[[height, width]])?;
        let written = [&targets.features, &targets.offsets, &targets.mask].into_iter().flatten();
        for batch in batches(images, most, self.tensors().chain(written)) {
            let (params, samples) = (self.params(&batch), batch.len() * layer.samples());
            let list = |maps| self.sampling(&LIST, LayerParams { maps, ..params }, &batch);
            let spread = targets.features.as_ref().map(|_| Spread::sort(recording, params.maps, list)).transpose()?;
            let maps = targets.offsets.as_ref().map(|_| self.maps(recording, &batch)).transpose()?;
            let pieces = pieces_of_head(head_quads, layer.quads(layer.run), (room / samples).max(1));
            let rows = recording.scratch("the gradients of samples", QUAD_BYTES * samples * pieces[0].len())?;
            for quads in pieces {
                let taken = MapsParams { first_quad: quads.start as u32, quads: quads.len() as u32, ..params.maps };
                let params = LayerParams { maps: taken, ..params };
                self.grad_samples(recording, params, &batch, &weight, &rows)?;
                if let Some((offsets, maps)) = targets.offsets.as_ref().zip(maps.as_ref()) {
                    self.grad_places(recording, params, &batch, [maps, &rows], (offsets, targets.mask.as_ref()))?;
                }
                if let Some((features, spread)) = targets.features.as_ref().zip(spread.as_ref()) {
                    let gradient = Gradient {
                        buffer: features.buffer(&batch),
                        first_element: features.start(&batch),
                        steps: [channels * layer.cells(), 1, layer.cells()],
                        levels: &levels,
                    };
                    let kernels = [&SUM_BLOCKS, &GATHER];
                    spread.gather::<T>(
                        recording,
                        MapsParams { first_levels, ..taken },
                        kernels,
                        |dispatch| dispatch.read("rows", &rows),
                        &gradient,
                    )?;
                }
            }
        }
        Ok(())
    }

    fn grad_samples(
        &self,
        recording: &mut Recording,
        params: LayerParams,
        batch: &Range<usize>,
        weight: &Buffer,
        rows: &Buffer,
    ) -> Result<()> {
        let (layer, quads) = (self.layer, params.maps.quads as usize);
        let together = quads.min(params.maps.run_quads as usize);
        let product = Product {
            count: layer.heads * quads / together,
            rows: batch.len() * layer.pixels(),
            quads: layer.taps * together,
            steps: layer.group_outputs().div_ceil(DEPTH),
            large_tile: Tile::Tall,
        };
        product.run(recording, params, |params| {
            self.with_grads(GRAD_SAMPLES.with(params), batch).read("weight", weight).write("rows", rows)
        })
    }

    fn grad_places(
        &self,
        recording: &mut Recording,
        params: LayerParams,
        batch: &Range<usize>,
        [features, rows]: [&Buffer; 2],
        (offsets, mask): (&Images, Option<&Images>),
    ) -> Result<()> {
        let grad_mask = mask.map_or_else(|| recording.scratch("no mask", 4), |mask| Ok(mask.buffer(batch).clone()))?;
        let (first_grad_offset, first_grad_mask) = (offsets.start(batch), mask.map_or(NONE, |mask| mask.start(batch)));
        params.maps.run(recording, params.maps.for_places(), |maps| {
            let params = LayerParams { maps, first_grad_offset, first_grad_mask, ..params };
            let dispatch = self.reading(self.sampling(&GRAD_PLACES, params, batch), features).read("rows", rows);
            dispatch.write("grad_offsets", offsets.buffer(batch)).write("grad_mask", &grad_mask)
        })
    }

    fn grad_weight(&self, recording: &mut Recording) -> Result<Tensor<T>> {
        let (layer, [least_steps, most_steps]) = (self.layer, SLICE_STEPS);
        let (images, image_steps) = (layer.output[0], layer.pixels().div_ceil(DEPTH));
        let whole = Product {
            count: layer.groups,
            rows: layer.group_outputs(),
            quads: layer.terms(),
            steps: 0,
            large_tile: Tile::Tall,
        };
        let slices = (WEIGHT_TILES / whole.tiles(Tile::Square)).min(images * image_steps / least_steps);
        let sums = Sums::start(recording, self.params(&(0..1)), slices, self.budget(recording.device()))?;
        // A step's place along the depth, padding included, must fit 32 bits.
        let most = self.most_images(recording.device()).min(u32::MAX as usize / DEPTH / image_steps);
        for batch in batches(images, most, self.tensors()) {
            let (maps, steps) = (self.maps(recording, &batch)?, batch.len() * image_steps);
            for first in (0..steps).step_by(sums.slices * most_steps) {
                let end = steps.min(first + sums.slices * most_steps);
                let [slices, first_step, end_step] = [sums.slices, first, end].map(|number| number as u32);
                let product =
                    Product { count: sums.slices * layer.groups, steps: (end - first).div_ceil(sums.slices), ..whole };
                product.run(
                    recording,
                    LayerParams { slices, first_step, end_step, ..self.params(&batch) },
                    |params| {
                        let dispatch = self.reading(self.sampling(&GRAD_WEIGHT, params, &batch), &maps);
                        self.with_grads(dispatch, &batch).write("sums", &sums.buffer)
                    },
                )?;
            }
        }
        sums.finish(recording, &layer.weight)
    }

    fn grad_bias(&self, recording: &mut Recording) -> Result<Tensor<T>> {
        let (layer, [images, channels, ..]) = (self.layer, self.layer.output);
        let slices = images * layer.pixels() / (THREADS * BIAS_PIXELS);
        let one = MapsParams { run: 1, run_quads: 1, ..MapsParams::default() };
        let as_weight = LayerParams { maps: one, taps: 1, group_channels: 1, group_quads: 1, ..self.params(&(0..1)) };
        let sums = Sums::start(recording, as_weight, slices.min(WEIGHT_TILES), recording.device().buffer_limit())?;
        for batch in batches(images, usize::MAX, [&self.output]) {
            let params = LayerParams { slices: sums.slices as u32, ..self.params(&batch) };
            let work = Work::Loads((batch.len() * layer.pixels() / sums.slices + THREADS) as u64);
            params.maps.run(recording, (sums.slices * channels, work), |maps| {
                self.with_grads(GRAD_BIAS.with(LayerParams { maps, ..params }), &batch).write("sums", &sums.buffer)
            })?;
        }
        sums.finish(recording, &[channels])
    }

    /// Adds what `grad_output.wgsl` needs.
    fn with_grads<'d>(
        &'d self,
        dispatch: Dispatch<'d, LayerParams>,
        batch: &Range<usize>,
    ) -> Dispatch<'d, LayerParams> {
        dispatch.element::<T>().read("grad_output", self.output.buffer(batch))
    }
}

/// Cuts a head into pieces of up to `most` quads that are whole runs, or lie within one. None is longer than the first.
fn pieces_of_head(head_quads: usize, run_quads: usize, most: usize) -> Vec<Range<usize>> {
    let (span, step) = if most >= run_quads { (head_quads, most / run_quads * run_quads) } else { (run_quads, most) };
    let within =
        |first: usize| (first..first + span).step_by(step).map(move |start| start..(first + span).min(start + step));
    (0..head_quads).step_by(span).flat_map(within).collect()
}

/// The slices of a weight's gradient, in `f32`.
struct Sums {
    buffer: Buffer,
    slices: usize,
    /// Of one slice.
    quads: usize,
    params: LayerParams,
}

impl Sums {
    /// As many of `slices` as fit the budget, and at least one. They start as zeros.
    fn start(recording: &mut Recording, params: LayerParams, slices: usize, budget: usize) -> Result<Self> {
        let quads = (params.out_channels * params.taps * params.group_quads) as usize;
        let slices = slices.min(budget / QUAD_BYTES / quads).max(1);
        let buffer = recording.scratch("the gradient of weight in f32", QUAD_BYTES * slices * quads)?;
        fill(recording, &buffer, 0..4 * slices * quads, 0)?;
        Ok(Self { buffer, slices, quads, params })
    }

    fn finish<T: Float>(self, recording: &mut Recording, shape: &[usize]) -> Result<Tensor<T>> {
        let output = recording.output(shape)?;
        let (whole, slices) = (output.whole("a gradient")?, self.slices as u32);
        self.params.maps.run(recording, invocations(self.quads, 4 * self.slices), |maps| {
            let finish = FINISH.with(LayerParams { maps, slices, ..self.params }).element::<T>();
            finish.read("sums", &self.buffer).write("output", whole)
        })?;
        Ok(output)
    }
}
