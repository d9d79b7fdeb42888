use ndarray::{Array3, Array4, Array5, Array6, ArrayRef3, ArrayRef4, ArrayRef5, ArrayRef6, indices};

use super::{DeformableAttentionGradients, GradientArrays, Sizes, Wanted, check};
use crate::element::Float;
use crate::error::Result;
use crate::ops::deformable::sample::{Corner, corners};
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
    let (mut output, depth): (Array3<f64>, _) = (fallible::zeros(sizes.output)?, sizes.value[3]);
    for_each_corner(&sizes, level_shapes, locations, |sample @ [image, query, head, ..], cell, corner| {
        let weight = f64::from(weights[sample]) * corner.weight;
        for channel in 0..depth {
            output[[image, query, head * depth + channel]] += weight * value[[image, cell, head, channel]].widen();
        }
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
) -> Result<GradientArrays<T>> {
    let sizes = check(value.shape(), level_shapes, locations.shape(), weights.shape(), Some(grad_output.shape()))?;
    let mut grad_value: Array4<f64> = fallible::zeros(sizes.value)?;
    let mut grad_locations: Array6<f64> = fallible::zeros(sizes.locations)?;
    let mut grad_weights: Array5<f64> = fallible::zeros(sizes.weights)?;
    let depth = sizes.value[3];
    for_each_corner(&sizes, level_shapes, locations, |sample @ [image, query, head, level, point], cell, corner| {
        let (weight, mut product) = (f64::from(weights[sample]), 0.0);
        for channel in 0..depth {
            let grad = grad_output[[image, query, head * depth + channel]].widen();
            grad_value[[image, cell, head, channel]] += grad * weight * corner.weight;
            product += grad * value[[image, cell, head, channel]].widen();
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
) -> Result<GradientArrays<T>> {
    deformable_attention_backward(grad_output, value, level_shapes, locations, weights)
}

/// Visits each cell that each sample reads, with the sample's index in `weights` and the cell's along S.
fn for_each_corner(
    sizes: &Sizes,
    level_shapes: &[[usize; 2]],
    locations: &ArrayRef6<f32>,
    mut visit: impl FnMut([usize; 5], usize, Corner),
) -> Result<()> {
    if sizes.is_idle() {
        return Ok(());
    }
    let [batch, queries, heads, _, points] = sizes.weights;
    for (image, query, head) in indices((batch, queries, heads)) {
        interrupt::check()?;
        let mut first_cell = 0;
        for (level, &size @ [height, width]) in level_shapes.iter().enumerate() {
            for point in 0..points {
                let location = |axis: usize| locations[[image, query, head, level, point, 1 - axis]];
                for corner in corners([0, 1].map(|axis| location(axis).mul_add(size[axis] as f32, -0.5)), size, false) {
                    visit([image, query, head, level, point], first_cell + corner.row * width + corner.column, corner);
                }
            }
            first_cell += height * width;
        }
    }
    Ok(())
}
