use ndarray::{Array2, Array3, ArrayRef, ArrayRef2, Axis, Dimension, s};

use super::{ConvGradients, ConvOptions, GradientArrays, check_vectors, check_weight};
use crate::element::Float;
use crate::error::Result;
use crate::ops::sparse::site_map::cpu::SiteMap;
use crate::ops::sparse::{SparseArray, check_grad_output, check_output};

/// The reference for [`Device::sparse_conv`](crate::Device::sparse_conv), with the same arguments and errors.
pub fn sparse_conv<T: Float, D: Dimension>(
    input: &SparseArray<T>,
    map: &SiteMap,
    weight: &ArrayRef<T, D>,
    options: ConvOptions<'_>,
) -> Result<SparseArray<T>> {
    let channels = check_weight(weight.shape(), &map.ends.kernel_size, map.accept(input)?)?;
    let rows = map.ends.output.coords().nrows();
    check_vectors([options.scale, options.bias].map(|vector| vector.map(|vector| vector.shape())), channels)?;
    check_output(rows, channels)?;

    let weight = by_offset(weight, map);
    let mut output = Array2::zeros((rows, channels));
    for (offset, [inputs, outputs]) in map.pairs.iter().enumerate() {
        add_rows(&mut output, outputs, &gather(&input.features, inputs).dot(&weight.slice(s![.., offset, ..]).t()));
    }
    if let Some(scale) = options.scale {
        output *= &scale.mapv(f64::from);
    }
    if let Some(bias) = options.bias {
        output += &bias.mapv(f64::from);
    }
    let features = output.mapv(|value| T::narrow(if options.relu && value < 0.0 { 0.0 } else { value }));
    Ok(SparseArray::new(map.ends.output.clone(), features))
}

/// The reference for [`Device::sparse_conv_backward`](crate::Device::sparse_conv_backward), with the same arguments
/// and errors.
pub fn sparse_conv_backward<T: Float, D: Dimension>(
    grad_output: &ArrayRef2<T>,
    input: &SparseArray<T>,
    map: &SiteMap,
    weight: &ArrayRef<T, D>,
) -> Result<GradientArrays<T, D>> {
    let channels = check_weight(weight.shape(), &map.ends.kernel_size, map.accept(input)?)?;
    check_grad_output(grad_output.shape(), map.ends.output.coords().nrows(), channels)?;
    check_output(grad_output.nrows(), channels)?;
    check_output(input.features.nrows(), input.features.ncols())?;

    let (shape, weight) = (weight.raw_dim(), by_offset(weight, map));
    let mut grad_features = Array2::zeros(input.features.dim());
    let mut grad_weight = Array3::zeros(weight.dim());
    for (offset, [inputs, outputs]) in map.pairs.iter().enumerate() {
        let grads = gather(grad_output, outputs);
        add_rows(&mut grad_features, inputs, &grads.dot(&weight.slice(s![.., offset, ..])));
        grad_weight.slice_mut(s![.., offset, ..]).assign(&grads.t().dot(&gather(&input.features, inputs)));
    }
    Ok(ConvGradients {
        features: grad_features.mapv(T::narrow),
        weight: grad_weight.mapv(T::narrow).into_shape_with_order(shape).expect("the weight has these elements"),
        bias: grad_output.mapv(T::widen).sum_axis(Axis(0)).mapv(T::narrow),
    })
}

/// The weight as `[Cout, K, Cin]`.
fn by_offset<T: Float, D: Dimension>(weight: &ArrayRef<T, D>, map: &SiteMap) -> Array3<f64> {
    let shape = (weight.shape()[0], map.pairs.len(), weight.shape()[weight.ndim() - 1]);
    Array3::from_shape_vec(shape, weight.iter().map(|value| value.widen()).collect()).expect("the shape is checked")
}

fn gather<T: Float>(matrix: &ArrayRef2<T>, rows: &[usize]) -> Array2<f64> {
    Array2::from_shape_fn((rows.len(), matrix.ncols()), |(row, column)| matrix[[rows[row], column]].widen())
}

fn add_rows(sums: &mut Array2<f64>, rows: &[usize], terms: &Array2<f64>) {
    for (&row, term) in rows.iter().zip(terms.rows()) {
        sums.row_mut(row).scaled_add(1.0, &term);
    }
}
