use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, Array3, ArrayRef, ArrayRef2, Dimension, s};

use super::{ConvGradientArrays, ConvGradients, ConvOptions, check_vectors, check_weight};
use crate::element::Float;
use crate::error::Result;
use crate::ops::sparse::site_map::cpu::SiteMap;
use crate::ops::sparse::{SparseArray, check_grad_output, check_output};
use crate::{fallible, interrupt};

/// The reference for [`Device::sparse_conv`](crate::Device::sparse_conv), with the same arguments and errors.
pub fn sparse_conv<T: Float, D: Dimension>(
    input: &SparseArray<T>,
    map: &SiteMap,
    weight: &ArrayRef<T, D>,
    options: ConvOptions<'_>,
) -> Result<SparseArray<T>> {
    convolve(input, map, weight, None, options)
}

/// The reference for [`Device::sparse_conv_residual`](crate::Device::sparse_conv_residual), with the same arguments
/// and errors.
pub fn sparse_conv_residual<T: Float, D: Dimension>(
    input: &SparseArray<T>,
    map: &SiteMap,
    weight: &ArrayRef<T, D>,
    residual: &ArrayRef2<T>,
    options: ConvOptions<'_>,
) -> Result<SparseArray<T>> {
    convolve(input, map, weight, Some(residual), options)
}

pub(super) fn convolve<T: Float, D: Dimension>(
    input: &SparseArray<T>,
    map: &SiteMap,
    weight: &ArrayRef<T, D>,
    residual: Option<&ArrayRef2<T>>,
    options: ConvOptions<'_>,
) -> Result<SparseArray<T>> {
    let channels = check_weight(weight.shape(), &map.kernel_size, map.accept(input)?)?;
    let rows = map.output_sites().coords().nrows();
    check_vectors([options.scale, options.bias].map(|vector| vector.map(|vector| vector.shape())), channels)?;
    check_output(rows, channels)?;
    residual.map_or(Ok(()), |residual| super::residual::check(residual.shape(), rows, channels))?;

    let weight = by_offset(weight, map)?;
    let mut output = fallible::zeros((rows, channels))?;
    for (offset, inputs, outputs) in runs_of_pairs(map, &weight) {
        add_products(&mut output, outputs, &gather(&input.features, inputs)?, &weight.slice(s![.., offset, ..]).t())?;
    }
    if let Some(scale) = options.scale {
        output *= &scale.mapv(f64::from);
    }
    if let Some(bias) = options.bias {
        output += &bias.mapv(f64::from);
    }
    if let Some(residual) = residual {
        output.zip_mut_with(residual, |sum, value| *sum = T::narrow(*sum).widen() + value.widen());
    }
    let features = fallible::map(&output, |value| T::narrow(if options.relu && value < 0.0 { 0.0 } else { value }))?;
    map.output(features)
}

/// The reference for [`Device::sparse_conv_backward`](crate::Device::sparse_conv_backward), with the same arguments
/// and errors.
pub fn sparse_conv_backward<T: Float, D: Dimension>(
    grad_output: &ArrayRef2<T>,
    input: &SparseArray<T>,
    map: &SiteMap,
    weight: &ArrayRef<T, D>,
) -> Result<ConvGradientArrays<T, D>> {
    sparse_conv_gradients(grad_output, input, map, weight, [true; 3])
}

/// Spends no products on the gradient of the features or of the weight unless it is `wanted`, and leaves it as zeros.
pub(crate) fn sparse_conv_gradients<T: Float, D: Dimension>(
    grad_output: &ArrayRef2<T>,
    input: &SparseArray<T>,
    map: &SiteMap,
    weight: &ArrayRef<T, D>,
    wanted: [bool; 3],
) -> Result<ConvGradientArrays<T, D>> {
    let channels = check_weight(weight.shape(), &map.kernel_size, map.accept(input)?)?;
    check_grad_output(grad_output.shape(), map.output_sites().coords().nrows(), channels)?;
    check_output(grad_output.nrows(), channels)?;
    check_output(input.features.nrows(), input.features.ncols())?;

    let (shape, weight) = (weight.raw_dim(), by_offset(weight, map)?);
    let mut grad_features = fallible::zeros(input.features.dim())?;
    let mut grad_weight = fallible::zeros(weight.dim())?;
    for (offset, inputs, outputs) in runs_of_pairs(map, &weight) {
        let (grads, features) = (gather(grad_output, outputs)?, gather(&input.features, inputs)?);
        if wanted[0] {
            add_products(&mut grad_features, inputs, &grads, &weight.slice(s![.., offset, ..]))?;
        }
        if wanted[1] {
            general_mat_mul(1.0, &grads.t(), &features, 1.0, &mut grad_weight.slice_mut(s![.., offset, ..]));
        }
    }
    let mut grad_bias: Array1<f64> = fallible::zeros(channels)?;
    grad_output.outer_iter().for_each(|row| grad_bias.zip_mut_with(&row, |sum, grad| *sum += grad.widen()));
    Ok(ConvGradients {
        features: fallible::map(&grad_features, T::narrow)?,
        weight: fallible::map(&grad_weight, T::narrow)?.into_shape_with_order(shape).expect("the shape is checked"),
        bias: grad_bias.mapv(T::narrow),
    })
}

/// The weight as `[Cout, K, Cin]`.
fn by_offset<T: Float, D: Dimension>(weight: &ArrayRef<T, D>, map: &SiteMap) -> Result<Array3<f64>> {
    let shape = (weight.shape()[0], map.pairs().len(), weight.shape()[weight.ndim() - 1]);
    Ok(fallible::map(weight, T::widen)?.into_shape_with_order(shape).expect("the shape is checked"))
}

/// An offset, some of its input rows, and their output rows. Each run is multiplied in a moment.
fn runs_of_pairs<'a>(
    map: &'a SiteMap,
    weight: &Array3<f64>,
) -> impl Iterator<Item = (usize, &'a [usize], &'a [usize])> + use<'a> {
    let length = ((1 << 27) / (weight.dim().0 * weight.dim().2)).min(4096);
    map.pairs().enumerate().flat_map(move |(offset, (inputs, outputs))| {
        inputs.chunks(length).zip(outputs.chunks(length)).map(move |(inputs, outputs)| (offset, inputs, outputs))
    })
}

fn gather<T: Float>(matrix: &ArrayRef2<T>, rows: &[usize]) -> Result<Array2<f64>> {
    fallible::array((rows.len(), matrix.ncols()), |(row, column)| matrix[[rows[row], column]].widen())
}

/// Adds the rows of `left` times `right` to these rows of `sums`.
fn add_products(sums: &mut Array2<f64>, rows: &[usize], left: &ArrayRef2<f64>, right: &ArrayRef2<f64>) -> Result<()> {
    let mut terms = fallible::zeros((rows.len(), right.ncols()))?;
    general_mat_mul(1.0, left, right, 0.0, &mut terms);
    rows.iter().zip(terms.rows()).for_each(|(&row, term)| sums.row_mut(row).scaled_add(1.0, &term));
    interrupt::check()
}
