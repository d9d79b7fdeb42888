use ndarray::{Array2, ArrayRef1, ArrayRef2};

use super::{check_centres, check_rois};
use crate::error::Result;
use crate::fallible;

/// The reference for [`Device::boxes_from_centres`](crate::Device::boxes_from_centres), with the same arguments and errors.
pub fn boxes_from_centres(boxes: &ArrayRef2<f32>) -> Result<Array2<f32>> {
    check_centres(boxes.shape())?;
    fallible::array(boxes.dim(), |(row, side)| {
        let (centre, reach) = (boxes[[row, side % 2]], boxes[[row, 2 + side % 2]] / 2.0);
        if side < 2 { centre - reach } else { centre + reach }
    })
}

/// The reference for [`Device::boxes_to_rois`](crate::Device::boxes_to_rois), with the same arguments and errors.
pub fn boxes_to_rois(boxes: &ArrayRef2<f32>, images: Option<&ArrayRef1<i32>>) -> Result<Array2<f32>> {
    check_rois(boxes.shape(), images.map(|images| images.shape()))?;
    fallible::array((boxes.nrows(), 5), |(row, column)| match column {
        0 => images.map_or(0.0, |images| images[row] as f32),
        _ => boxes[[row, column - 1]],
    })
}
