use ndarray::{Array1, ArrayRef2};

use super::{PointsInBoxesOptions, check};
use crate::error::Result;
use crate::fallible;
use crate::ops::points::boxes::for_each_point;

/// The reference for [`Device::points_in_boxes`](crate::Device::points_in_boxes), with the same arguments and errors.
pub fn points_in_boxes(
    points: &ArrayRef2<f32>,
    boxes: &ArrayRef2<f32>,
    options: impl Into<PointsInBoxesOptions>,
) -> Result<Array1<i32>> {
    let options = options.into();
    let clouds = check([points.shape(), boxes.shape()], &options, None)?;
    let mut lowest = fallible::array(points.nrows(), |_| -1)?;
    for_each_point([points, boxes], &clouds, options.margin, |point, holders| {
        lowest[point] = holders.next().map_or(-1, |(row, ..)| row as i32);
        Ok(())
    })?;
    Ok(lowest)
}
