//! A few output cells at a time: their samples are written out as columns, which the weight then multiplies.

use std::iter::StepBy;
use std::ops::{Range, RangeFrom};

use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, Array3, Array4, ArrayRef1, ArrayRef4, Axis, indices};

use super::layer::{DeformConvOptions, Layer, Shapes};
use super::{DeformConvGradientArrays, DeformConvGradients, Wanted};
use crate::element::Float;
use crate::error::Result;
use crate::ops::deformable::sample::{Corner, corners, flat};
use crate::{fallible, interrupt};

const COLUMNS: usize = 64;

/// The reference for [`Device::deform_conv`](crate::Device::deform_conv), with the same arguments and errors.
pub fn deform_conv<T: Float>(
    features: &ArrayRef4<T>,
    offsets: &ArrayRef4<f32>,
    weight: &ArrayRef4<T>,
    bias: Option<&ArrayRef1<T>>,
    mask: Option<&ArrayRef4<f32>>,
    options: DeformConvOptions,
) -> Result<Array4<T>> {
    let shapes = Shapes { bias: bias.map(|bias| bias.shape()), ..Shapes::of(features, offsets, weight, mask) };
    let layer = Layer::check(shapes, &options)?;
    let (sampler, weight) = (Sampler { layer: &layer, offsets, mask }, by_group(&layer, weight)?);
    let (mut features, mut output) = (channels_last(features)?, fallible::zeros(layer.output)?);
    for strip in strips(&layer) {
        let columns = sampler.columns(&strip, flat(&mut features))?;
        let mut sums: Array2<f64> = fallible::zeros((layer.group_outputs(), strip.columns.len()))?;
        for (group, weight) in weight.outer_iter().enumerate() {
            interrupt::check()?;
            general_mat_mul(1.0, &weight, &columns.index_axis(Axis(1), group).t(), 0.0, &mut sums);
            for ((own, column), sum) in sums.indexed_iter() {
                let channel = group * layer.group_outputs() + own;
                let bias = bias.map_or(0.0, |bias| bias[channel].widen());
                output[strip.at(channel, column)] = T::narrow(sum + bias);
            }
        }
    }
    Ok(output)
}

/// The reference for [`Device::deform_conv_backward`](crate::Device::deform_conv_backward), with the same arguments
/// and errors.
pub fn deform_conv_backward<T: Float>(
    grad_output: &ArrayRef4<T>,
    features: &ArrayRef4<T>,
    offsets: &ArrayRef4<f32>,
    weight: &ArrayRef4<T>,
    mask: Option<&ArrayRef4<f32>>,
    options: DeformConvOptions,
) -> Result<DeformConvGradientArrays<T>> {
    deform_conv_gradients(grad_output, features, offsets, weight, mask, (options, Wanted::ALL))
}

pub(super) fn deform_conv_gradients<T: Float>(
    grad_output: &ArrayRef4<T>,
    features: &ArrayRef4<T>,
    offsets: &ArrayRef4<f32>,
    weight: &ArrayRef4<T>,
    mask: Option<&ArrayRef4<f32>>,
    (options, wanted): (DeformConvOptions, Wanted),
) -> Result<DeformConvGradientArrays<T>> {
    let shapes = Shapes { grad_output: Some(grad_output.shape()), ..Shapes::of(features, offsets, weight, mask) };
    let layer = Layer::check(shapes, &options)?;
    let (sampler, weight) = (Sampler { layer: &layer, offsets, mask }, by_group(&layer, weight)?);
    let mut features = channels_last(features)?;
    let mut grad_features: Array4<f64> = fallible::zeros(features.dim())?;
    let (features, grad_cells) = (flat(&mut features), flat(&mut grad_features));
    let mut grad_offsets: Array4<f64> = fallible::zeros(layer.offsets)?;
    let mut grad_mask: Array4<f64> = fallible::zeros(layer.mask)?;
    let mut grad_weight: Array3<f64> = fallible::zeros(weight.dim())?;
    let mut grad_bias: Array1<f64> = fallible::zeros(layer.output[1])?;
    for strip in strips(&layer) {
        let grads =
            fallible::array((layer.groups, layer.group_outputs(), strip.columns.len()), |(group, own, column)| {
                grad_output[strip.at(group * layer.group_outputs() + own, column)].widen()
            })?;
        grad_bias.iter_mut().zip(grads.rows()).for_each(|(sum, row)| *sum += row.sum());
        if wanted.weight {
            let columns = sampler.columns(&strip, features)?;
            for (group, grads) in grads.outer_iter().enumerate() {
                interrupt::check()?;
                let mut sums = grad_weight.index_axis_mut(Axis(0), group);
                general_mat_mul(1.0, &grads, &columns.index_axis(Axis(1), group), 1.0, &mut sums);
            }
        }
        if wanted.features || wanted.places {
            let mut grad_columns = sampler.zero_columns(&strip)?;
            for (group, grads) in grads.outer_iter().enumerate() {
                interrupt::check()?;
                let mut sums = grad_columns.index_axis_mut(Axis(1), group);
                general_mat_mul(1.0, &grads.t(), &weight.index_axis(Axis(0), group), 0.0, &mut sums);
            }
            let grad_entries = flat(&mut grad_columns);
            sampler.for_each_read(&strip, |Read { plane, column, scale, corner, cell, entries }| {
                let mut product = 0.0;
                for (element, entry) in cell.zip(entries) {
                    grad_cells[element] += grad_entries[entry] * scale * corner.weight;
                    product += grad_entries[entry] * features[element].widen();
                }
                grad_mask[strip.at(plane, column)] += product * corner.weight;
                for axis in 0..2 {
                    grad_offsets[strip.at(2 * plane + axis, column)] += product * scale * corner.slopes[axis];
                }
            })?;
        }
    }
    let grad_weight = grad_weight.into_shape_with_order(layer.weight).expect("it has the weight's elements");
    Ok(DeformConvGradients {
        features: fallible::map(&grad_features.permuted_axes([0, 3, 1, 2]), T::narrow)?,
        offsets: fallible::map(&grad_offsets, |sum| sum as f32)?,
        weight: fallible::map(&grad_weight, T::narrow)?,
        mask: mask.map(|_| fallible::map(&grad_mask, |sum| sum as f32)).transpose()?,
        bias: fallible::map(&grad_bias, T::narrow)?,
    })
}

/// The weight as `[group, output, channel and tap]`.
fn by_group<T: Float>(layer: &Layer, weight: &ArrayRef4<T>) -> Result<Array3<f64>> {
    let shape = (layer.groups, layer.group_outputs(), layer.weight[1] * layer.taps);
    Ok(fallible::map(weight, T::widen)?.into_shape_with_order(shape).expect("it has the weight's elements"))
}

fn channels_last<T: Float>(features: &ArrayRef4<T>) -> Result<Array4<T>> {
    fallible::copy(&features.view().permuted_axes([0, 2, 3, 1]))
}

/// Some cells of one row of the output.
struct Strip {
    image: usize,
    row: usize,
    columns: Range<usize>,
}

impl Strip {
    /// An index into the output, the offsets or the mask.
    fn at(&self, channel: usize, column: usize) -> [usize; 4] {
        [self.image, channel, self.row, self.columns.start + column]
    }
}

fn strips(layer: &Layer) -> impl Iterator<Item = Strip> {
    let [images, _, height, width] = layer.output;
    let strip =
        move |(image, row, piece)| Strip { image, row, columns: piece * COLUMNS..width.min((piece + 1) * COLUMNS) };
    indices((images, height, width.div_ceil(COLUMNS))).into_iter().map(strip)
}

/// One cell that one sample reads.
struct Read {
    /// The sample's channel in the mask, its column in the strip, and what the mask has there.
    plane: usize,
    column: usize,
    scale: f64,
    corner: Corner,
    /// The offset group's channels, among the elements of the channels-last features and of the columns.
    cell: Range<usize>,
    entries: StepBy<RangeFrom<usize>>,
}

struct Sampler<'a> {
    layer: &'a Layer,
    offsets: &'a ArrayRef4<f32>,
    mask: Option<&'a ArrayRef4<f32>>,
}

impl Sampler<'_> {
    /// They are `[column, group, channel and tap]`.
    fn zero_columns(&self, strip: &Strip) -> Result<Array3<f64>> {
        fallible::zeros((strip.columns.len(), self.layer.groups, self.layer.weight[1] * self.layer.taps))
    }

    /// A strip's samples of channels-last features.
    fn columns<T: Float>(&self, strip: &Strip, features: &[T]) -> Result<Array3<f64>> {
        let mut columns = self.zero_columns(strip)?;
        let sums = flat(&mut columns);
        self.for_each_read(strip, |read| {
            for (feature, entry) in features[read.cell].iter().zip(read.entries) {
                sums[entry] += read.scale * read.corner.weight * feature.widen();
            }
        })?;
        Ok(columns)
    }

    fn for_each_read(&self, strip: &Strip, mut visit: impl FnMut(Read)) -> Result<()> {
        let Layer {
            features: [_, channels, height, width], weight: [.., kernel_width], heads, taps, ref options, ..
        } = *self.layer;
        let depth = channels / heads;
        for (head, tap) in indices((heads, taps)) {
            interrupt::check()?;
            let (plane, in_kernel) = (head * taps + tap, [tap / kernel_width, tap % kernel_width]);
            for (column, across) in strip.columns.clone().enumerate() {
                let position = [0, 1].map(|axis| {
                    let in_padded =
                        [strip.row, across][axis] * options.stride[axis] + in_kernel[axis] * options.dilation[axis];
                    (in_padded as f32 - options.padding[axis] as f32) + self.offsets[strip.at(2 * plane + axis, column)]
                });
                let scale = self.mask.map_or(1.0, |mask| f64::from(mask[strip.at(plane, column)]));
                for corner in corners(position, [height, width], options.slope_at_minus_one) {
                    let first = ((strip.image * height + corner.row) * width + corner.column) * channels + head * depth;
                    let entries = ((column * channels + head * depth) * taps + tap..).step_by(taps);
                    visit(Read { plane, column, scale, corner, cell: first..first + depth, entries });
                }
            }
        }
        Ok(())
    }
}
