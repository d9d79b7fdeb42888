use ndarray::{Array3, ArrayRef2, ArrayRef4};

use super::{check, no_such_image};
use crate::element::Float;
use crate::error::Result;
use crate::fallible;

/// The reference for [`Device::instance_masks`](crate::Device::instance_masks), with the same arguments and errors.
pub fn instance_masks<T: Float>(
    prototypes: &ArrayRef4<T>,
    coefficients: &ArrayRef2<f32>,
    rois: &ArrayRef2<f32>,
    spatial_scale: f32,
) -> Result<Array3<T>> {
    let [images, masks, height, width] = check(prototypes.shape(), coefficients.shape(), rois.shape(), spatial_scale)?;
    let is_image = |index: f32| index.fract() == 0.0 && (0.0..images as f32).contains(&index);
    if let Some(row) = rois.column(0).iter().position(|&index| !is_image(index)) {
        return Err(no_such_image(row, rois[[row, 0]], images));
    }
    fallible::array((rois.nrows(), height, width), |(row, y, x)| {
        let [x1, y1, x2, y2] = [1, 2, 3, 4].map(|side| rois[[row, side]] * spatial_scale);
        if !(x1..x2).contains(&(x as f32)) || !(y1..y2).contains(&(y as f32)) {
            return T::default();
        }
        let term =
            |mask| f64::from(coefficients[[row, mask]]) * prototypes[[rois[[row, 0]] as usize, mask, y, x]].widen();
        T::narrow(1.0 / (1.0 + (-(0..masks).map(term).sum::<f64>()).exp()))
    })
}
