//! A few output cells at a time: their samples are written out as columns, which the weight then multiplies.

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, Array3, Array4, ArrayRef1, ArrayRef4, ArrayView2, Axis, indices, s};

use super::layer::{DeformConvOptions, Layer, Shapes};
use super::{DeformConvGradients, GradientArrays, Wanted};
use crate::element::Float;
use crate::error::Result;
use crate::ops::deformable::sample::{Corner, corners};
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
    let mut output: Array4<T> = fallible::zeros(layer.output)?;
    for strip in strips(&layer) {
        let columns = sampler.columns(&strip, features)?;
        for (group, weight) in weight.outer_iter().enumerate() {
            let sums = product(weight, columns.index_axis(Axis(0), group))?;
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
) -> Result<GradientArrays<T>> {
    deform_conv_gradients(grad_output, features, offsets, weight, mask, (options, Wanted::ALL))
}

pub(super) fn deform_conv_gradients<T: Float>(
    grad_output: &ArrayRef4<T>,
    features: &ArrayRef4<T>,
    offsets: &ArrayRef4<f32>,
    weight: &ArrayRef4<T>,
    mask: Option<&ArrayRef4<f32>>,
    (options, wanted): (DeformConvOptions, Wanted),
) -> Result<GradientArrays<T>> {
    let shapes = Shapes { grad_output: Some(grad_output.shape()), ..Shapes::of(features, offsets, weight, mask) };
    let layer = Layer::check(shapes, &options)?;
    let (sampler, weight) = (Sampler { layer: &layer, offsets, mask }, by_group(&layer, weight)?);
    let mut grad_features: Array4<f64> = fallible::zeros(layer.features)?;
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
            for (group, mut sums) in grad_weight.outer_iter_mut().enumerate() {
                general_mat_mul(
                    1.0,
                    &grads.slice(s![group, .., ..]),
                    &columns.slice(s![group, .., ..]).t(),
                    1.0,
                    &mut sums,
                );
            }
        }
        if wanted.features || wanted.places {
            let products =
                weight.outer_iter().zip(grads.outer_iter()).map(|(weight, grads)| product(weight.t(), grads));
            let grad_columns = fallible::try_collect(products)?;
            sampler.for_each_term(&strip, |Term { entry: [group, row, column], cell, plane, scale, corner }| {
                let (grad, feature) = (grad_columns[group][[row, column]], features[cell].widen());
                grad_features[cell] += grad * scale * corner.weight;
                grad_mask[strip.at(plane, column)] += grad * feature * corner.weight;
                for axis in 0..2 {
                    grad_offsets[strip.at(2 * plane + axis, column)] += grad * feature * scale * corner.slopes[axis];
                }
            })?;
        }
    }
    let grad_weight = grad_weight.into_shape_with_order(layer.weight).expect("it has the weight's elements");
    Ok(DeformConvGradients {
        features: fallible::map(&grad_features, T::narrow)?,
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

fn product(left: ArrayView2<'_, f64>, right: ArrayView2<'_, f64>) -> Result<Array2<f64>> {
    interrupt::check()?;
    let mut product = fallible::zeros((left.nrows(), right.ncols()))?;
    general_mat_mul(1.0, &left, &right, 0.0, &mut product);
    Ok(product)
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

/// One element of the features, and its share in one entry of the columns.
struct Term {
    entry: [usize; 3],
    cell: [usize; 4],
    /// The sample's channel in the mask, and what the mask has there.
    plane: usize,
    scale: f64,
    corner: Corner,
}

struct Sampler<'a> {
    layer: &'a Layer,
    offsets: &'a ArrayRef4<f32>,
    mask: Option<&'a ArrayRef4<f32>>,
}

impl Sampler<'_> {
    /// A strip's samples, as `[group, channel and tap, column]`.
    fn columns<T: Float>(&self, strip: &Strip, features: &ArrayRef4<T>) -> Result<Array3<f64>> {
        let layer = self.layer;
        let mut columns: Array3<f64> =
            fallible::zeros((layer.groups, layer.weight[1] * layer.taps, strip.columns.len()))?;
        self.for_each_term(strip, |term| {
            columns[term.entry] += term.scale * term.corner.weight * features[term.cell].widen()
        })?;
        Ok(columns)
    }

    /// The definition of the columns: each entry is the sum of its terms.
    fn for_each_term(&self, strip: &Strip, mut visit: impl FnMut(Term)) -> Result<()> {
        let Layer { features: [_, channels, height, width], weight: [_, group_channels, _, kernel_width], .. } =
            *self.layer;
        let Layer { heads, taps, ref options, .. } = *self.layer;
        let mut read = Vec::with_capacity(4 * COLUMNS);
        for (head, tap) in indices((heads, taps)) {
            interrupt::check()?;
            let (plane, in_kernel) = (head * taps + tap, [tap / kernel_width, tap % kernel_width]);
            read.clear();
            for (column, across) in strip.columns.clone().enumerate() {
                let position = [0, 1].map(|axis| {
                    let in_padded =
                        [strip.row, across][axis] * options.stride[axis] + in_kernel[axis] * options.dilation[axis];
                    (in_padded as f32 - options.padding[axis] as f32) + self.offsets[strip.at(2 * plane + axis, column)]
                });
                let scale = self.mask.map_or(1.0, |mask| f64::from(mask[strip.at(plane, column)]));
                read.extend(
                    corners(position, [height, width], options.slope_at_minus_one)
                        .map(|corner| (column, scale, corner)),
                );
            }
            for channel in head * (channels / heads)..(head + 1) * (channels / heads) {
                let (group, row) = (channel / group_channels, channel % group_channels * taps + tap);
                for &(column, scale, corner) in &read {
                    let cell = [strip.image, channel, corner.row, corner.column];
                    visit(Term { entry: [group, row, column], cell, plane, scale, corner });
                }
            }
        }
        Ok(())
    }
}
