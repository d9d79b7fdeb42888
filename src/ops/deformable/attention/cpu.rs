use std::ops::Range;

use ndarray::{Array3, Array4, Array5, Array6, ArrayRef3, ArrayRef4, ArrayRef5, ArrayRef6, indices};

use super::{DeformableAttentionGradientArrays, DeformableAttentionGradients, Sizes, Wanted, check};
use crate::element::Float;
use crate::error::Result;
use crate::ops::deformable::sample::{Corner, corners, flat};
use crate::{fallible, interrupt};

/// The reference for [`Device::deformable_attention`](crate::Device::deformable_attention), with the same arguments
/// and errors.
pub fn deformable_attention<T: Float>(
    value: &ArrayRef4<T>,
    level_shapes: &[[usize; 2]],
    locations: &ArrayRef6<f32>,
    weights: &ArrayRef5<f32>,
) -> Result<Array3<T>> {
    let sizes = check(value.shape(), level_shapes, locations.shape(), weights.shape(), None)?;
    let (mut value, mut output): (_, Array3<f64>) = (fallible::copy(value)?, fallible::zeros(sizes.output)?);
    let (cells, rows) = (flat(&mut value), flat(&mut output));
    for_each_read(&sizes, level_shapes, locations, |Read { sample, cell, row, corner }| {
        let weight = f64::from(weights[sample]) * corner.weight;
        rows[row].iter_mut().zip(&cells[cell]).for_each(|(sum, value)| *sum += weight * value.widen());
    })?;
    fallible::map(&output, T::narrow)
}

/// The reference for [`Device::deformable_attention_backward`](crate::Device::deformable_attention_backward), with
/// the same arguments and errors.
pub fn deformable_attention_backward<T: Float>(
    grad_output: &ArrayRef3<T>,
    value: &ArrayRef4<T>,
    level_shapes: &[[usize; 2]],
    locations: &ArrayRef6<f32>,
    weights: &ArrayRef5<f32>,
) -> Result<DeformableAttentionGradientArrays<T>> {
    let sizes = check(value.shape(), level_shapes, locations.shape(), weights.shape(), Some(grad_output.shape()))?;
    let mut grad_value: Array4<f64> = fallible::zeros(sizes.value)?;
    let mut grad_locations: Array6<f64> = fallible::zeros(sizes.locations)?;
    let mut grad_weights: Array5<f64> = fallible::zeros(sizes.weights)?;
    let (mut value, mut grad_output) = (fallible::copy(value)?, fallible::copy(grad_output)?);
    let (cells, grad_rows, grad_cells) = (flat(&mut value), flat(&mut grad_output), flat(&mut grad_value));
    for_each_read(&sizes, level_shapes, locations, |Read { sample, cell, row, corner }| {
        let [image, query, head, level, point] = sample;
        let (weight, mut product) = (f64::from(weights[sample]), 0.0);
        for (element, grad) in cell.zip(&grad_rows[row]) {
            grad_cells[element] += grad.widen() * weight * corner.weight;
            product += grad.widen() * cells[element].widen();
        }
        grad_weights[sample] += product * corner.weight;
        for axis in 0..2 {
            let slope = corner.slopes[axis] * level_shapes[level][axis] as f64;
            grad_locations[[image, query, head, level, point, 1 - axis]] += product * weight * slope;
        }
    })?;
    Ok(DeformableAttentionGradients {
        value: fallible::map(&grad_value, T::narrow)?,
        locations: fallible::map(&grad_locations, |sum| sum as f32)?,
        weights: fallible::map(&grad_weights, |sum| sum as f32)?,
    })
}

/// All the gradients come from one loop.
pub(super) fn attention_gradients<T: Float>(
    grad_output: &ArrayRef3<T>,
    value: &ArrayRef4<T>,
    level_shapes: &[[usize; 2]],
    locations: &ArrayRef6<f32>,
    weights: &ArrayRef5<f32>,
    _: Wanted,
) -> Result<DeformableAttentionGradientArrays<T>> {
    deformable_attention_backward(grad_output, value, level_shapes, locations, weights)
}

/// One cell that one sample reads.
struct Read {
    /// An index into `weights`.
    sample: [usize; 5],
    /// The head's channels, among the elements of `value` and of the output.
    cell: Range<usize>,
    row: Range<usize>,
    corner: Corner,
}

fn for_each_read(
    sizes: &Sizes,
    level_shapes: &[[usize; 2]],
    locations: &ArrayRef6<f32>,
    mut visit: impl FnMut(Read),
) -> Result<()> {
    if sizes.is_idle() {
        return Ok(());
    }
    let ([batch, queries, heads, _, points], [_, cells, _, depth]) = (sizes.weights, sizes.value);
    for (image, query, head) in indices((batch, queries, heads)) {
        interrupt::check()?;
        let channels = |place: usize| (place * heads + head) * depth..(place * heads + head + 1) * depth;
        let mut first_cell = image * cells;
        for (level, &size @ [height, width]) in level_shapes.iter().enumerate() {
            for point in 0..points {
                let location = |axis: usize| locations[[image, query, head, level, point, 1 - axis]];
                for corner in corners([0, 1].map(|axis| location(axis).mul_add(size[axis] as f32, -0.5)), size, false) {
                    let (cell, row) =
                        (channels(first_cell + corner.row * width + corner.column), channels(image * queries + query));
                    visit(Read { sample: [image, query, head, level, point], cell, row, corner });
                }
            }
            first_cell += height * width;
        }
    }
    Ok(())
}
