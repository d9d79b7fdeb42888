//! The forward pass is one matrix product that samples its left operand as it goes, from channels-last maps.
//!
//! There is no buffer of columns. Products are in plain `f32`, in tiles at least 64 outputs wide, which a depthwise
//! layer leaves mostly empty. Large ones take tiles of twice the size on GPUs that have the registers for them.

use std::ops::Range;

use super::layer::Layer;
use crate::element::Float;
use crate::error::Result;
use crate::ops::deformable::images::{Images, batches};
use crate::ops::deformable::maps::invocations;
use crate::ops::deformable::spread::QUAD_BYTES;
use crate::primitives::{MatrixStack, NONE, in_whole_quads, transpose};
use crate::runtime::{Buffer, Device, Dispatch, Kernel, Recording, Work, kernel};
use crate::tensor::Tensor;
use crate::wgsl::MapsParams;
pub use crate::wgsl::deformable::conv::layer::Params as LayerParams;
use crate::wgsl::deformable::conv::product::{DEPTH, SIDE};

/// Fewer large tiles would leave much of a large GPU idle.
const MIN_LARGE_TILES: usize = 100;

kernel!(PACK: LayerParams = "deformable/conv/pack");
kernel!(FORWARD: LayerParams = "deformable/conv/forward");

pub struct Inputs<'a, T> {
    pub features: &'a Tensor<T>,
    pub offsets: &'a Tensor<f32>,
    pub weight: &'a Tensor<T>,
    pub bias: Option<&'a Tensor<T>>,
    pub mask: Option<&'a Tensor<f32>>,
}

pub fn forward<T: Float>(recording: &mut Recording, inputs: &Inputs<'_, T>, layer: &Layer) -> Result<Tensor<T>> {
    let output = recording.output(&layer.output)?;
    if layer.output[0] == 0 {
        return Ok(output);
    }
    let call = Call::new(recording, inputs, &output, layer)?;
    let weight = call.packed_weight(recording, false)?;
    let bias = inputs.bias.map_or(Ok(&weight), |bias| bias.whole("bias"))?;
    for batch in batches(layer.output[0], call.most_images(recording.device()), call.tensors()) {
        let (maps, params) = (call.maps(recording, &batch)?, call.params(&batch));
        let product = Product {
            count: layer.groups,
            rows: batch.len() * layer.pixels(),
            quads: layer.group_outputs().div_ceil(4),
            steps: (4 * layer.terms()).div_ceil(DEPTH),
            large_tile: Tile::Wide,
        };
        product.run(recording, params, |params| {
            let forward = call.reading(call.sampling(&FORWARD, params, &batch), &maps);
            forward.read("weight", &weight).read("bias", bias).write("output", call.output.buffer(&batch))
        })?;
    }
    Ok(output)
}

/// What both passes need of a layer that has images.
pub struct Call<'a, T> {
    pub layer: &'a Layer,
    inputs: &'a Inputs<'a, T>,
    features: Images,
    offsets: Images,
    mask: Option<Images>,
    /// Or its gradient.
    pub output: Images,
}

impl<'a, T: Float> Call<'a, T> {
    pub fn new(
        recording: &mut Recording,
        inputs: &'a Inputs<'a, T>,
        output: &Tensor<T>,
        layer: &'a Layer,
    ) -> Result<Self> {
        let (features, offsets) =
            (Images::of(&in_whole_quads(recording, inputs.features)?)?, Images::of(inputs.offsets)?);
        let (mask, output) = (inputs.mask.map(Images::of).transpose()?, Images::of(output)?);
        Ok(Self { layer, inputs, features, offsets, mask, output })
    }

    pub fn tensors(&self) -> impl Iterator<Item = &Images> {
        [&self.features, &self.offsets, &self.output].into_iter().chain(&self.mask)
    }

    /// How many images' channels-last copies fit a buffer.
    pub fn most_images(&self, device: &Device) -> usize {
        device.buffer_limit() / (size_of::<T>() * self.layer.features[1].next_multiple_of(4) * self.layer.cells())
    }

    /// The features of a batch, channels-last.
    pub fn maps(&self, recording: &mut Recording, batch: &Range<usize>) -> Result<Buffer> {
        let buffer = self.features.buffer(batch);
        if self.inputs.features.is_channels_last() {
            return Ok(buffer.clone());
        }
        let (first_element, rows) = (self.features.start(batch) as usize, self.layer.features[1]);
        recording.spend(batch.len() * rows * self.layer.cells(), Work::Loads(2));
        transpose::<T>(
            recording,
            buffer,
            MatrixStack { first_element, count: batch.len(), rows, columns: self.layer.cells() },
        )
    }

    pub fn params(&self, batch: &Range<usize>) -> LayerParams {
        let (layer, is_channels_last) = (self.layer, self.inputs.features.is_channels_last());
        let [_, channels, height, width] = layer.features;
        let x_first = |[y, x]: [usize; 2]| [x as u32, y as u32];
        let maps = MapsParams {
            images: batch.len() as u32,
            cells: layer.cells() as u32,
            levels: 1,
            heads: layer.heads as u32,
            head_quads: layer.quads(channels / layer.heads) as u32,
            run: layer.run as u32,
            run_quads: layer.quads(layer.run) as u32,
            pitch: if is_channels_last { channels } else { channels.next_multiple_of(4) } as u32,
            first_element: if is_channels_last { self.features.start(batch) } else { 0 },
            samples: (batch.len() * layer.samples()) as u32,
            ..MapsParams::default()
        };
        LayerParams {
            maps,
            size: x_first([height, width]),
            stride: x_first(layer.options.stride),
            padding: x_first(layer.options.padding),
            dilation: x_first(layer.options.dilation),
            kernel_width: layer.weight[3] as u32,
            taps: layer.taps as u32,
            output_width: layer.output[3] as u32,
            pixels: layer.pixels() as u32,
            out_channels: layer.weight[0] as u32,
            group_channels: layer.weight[1] as u32,
            group_quads: layer.quads(layer.weight[1]) as u32,
            group_outputs: layer.group_outputs() as u32,
            first_offset: self.offsets.start(batch),
            first_mask: self.mask.as_ref().map_or(NONE, |mask| mask.start(batch)),
            first_output: self.output.start(batch),
            has_bias: self.inputs.bias.is_some().into(),
            includes_minus_one: layer.options.slope_at_minus_one.into(),
            ..LayerParams::default()
        }
    }

    /// A kernel with the buffers of `samples.wgsl`.
    pub fn sampling(
        &self,
        kernel: &'static Kernel<LayerParams>,
        params: LayerParams,
        batch: &Range<usize>,
    ) -> Dispatch<'_, LayerParams> {
        let mask = self.mask.as_ref().unwrap_or(&self.offsets);
        kernel.with(params).read("offsets", self.offsets.buffer(batch)).read("mask", mask.buffer(batch))
    }

    /// Adds what `cells.wgsl` needs.
    pub fn reading<'d>(&self, dispatch: Dispatch<'d, LayerParams>, maps: &'d Buffer) -> Dispatch<'d, LayerParams> {
        dispatch.element::<T>().constant("IS_ALIGNED", self.layer.run.is_multiple_of(4)).read("maps", maps)
    }

    pub fn packed_weight(&self, recording: &mut Recording, is_backward: bool) -> Result<Buffer> {
        let (layer, weight) = (self.layer, self.inputs.weight.whole("weight")?);
        let quads =
            layer.groups * layer.terms() * layer.group_outputs().next_multiple_of(if is_backward { 1 } else { 4 });
        let packed = recording.scratch("the packed weight", QUAD_BYTES * quads)?;
        let params = LayerParams { is_backward: is_backward.into(), ..self.params(&(0..1)) };
        params.maps.run(recording, invocations(quads, 8), |maps| {
            PACK.with(LayerParams { maps, ..params }).element::<T>().read("weight", weight).write("packed", &packed)
        })?;
        Ok(packed)
    }
}

/// The sizes of a client of `product.wgsl`.
pub struct Product {
    /// The products in its batch.
    pub count: usize,
    pub rows: usize,
    /// Of columns.
    pub quads: usize,
    pub steps: usize,
    /// The one that halves the fetches of the dearer operand.
    pub large_tile: Tile,
}

#[derive(Clone, Copy)]
pub enum Tile {
    Square,
    Tall,
    Wide,
}

impl Tile {
    /// Down and across.
    fn squares(self) -> [usize; 2] {
        match self {
            Self::Square => [1, 1],
            Self::Tall => [2, 1],
            Self::Wide => [1, 2],
        }
    }
}

impl Product {
    pub fn tiles(&self, tile: Tile) -> usize {
        let [down, across] = tile.squares();
        self.count * self.rows.div_ceil(down * SIDE) * self.quads.div_ceil(across * SIDE / 4)
    }

    pub fn run<'a>(
        &self,
        recording: &mut Recording,
        params: LayerParams,
        dispatch: impl Fn(LayerParams) -> Dispatch<'a, LayerParams>,
    ) -> Result<()> {
        let large_tiles = self.tiles(self.large_tile);
        let is_large = (MIN_LARGE_TILES..self.tiles(Tile::Square)).contains(&large_tiles)
            && recording.device().adapter().has_many_registers();
        let tile = if is_large { self.large_tile } else { Tile::Square };
        let [down, across] = tile.squares();
        // Fetching the operands takes about as long as multiplying them.
        let work = Work::Products(2 * (self.steps as u64 + 1) * (DEPTH * down * across * SIDE * SIDE) as u64);
        let product = [self.rows as u32, self.quads as u32];
        params.maps.run(recording, (self.tiles(tile), work), |maps| {
            let dispatch = dispatch(LayerParams { maps, product, ..params });
            dispatch.constant("DOWN", down as u32).constant("ACROSS", across as u32)
        })
    }
}
