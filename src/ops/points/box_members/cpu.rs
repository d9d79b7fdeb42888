use ndarray::{Array2, ArrayRef2};

use super::{BoxMembersOptions, check, too_many_members};
use crate::error::Result;
use crate::fallible;
use crate::ops::points::boxes::for_each_point;

/// The reference for [`Device::box_members`](crate::Device::box_members), with the same arguments and errors.
pub fn box_members(
    points: &ArrayRef2<f32>,
    boxes: &ArrayRef2<f32>,
    options: impl Into<BoxMembersOptions>,
) -> Result<Array2<i32>> {
    let options = options.into();
    let clouds = check([points.shape(), boxes.shape()], &options, None)?;
    let mut members = vec![];
    for_each_point([points, boxes], &clouds, options.margin, |point, holders| {
        for (row, turned, place) in holders {
            if members.len() == options.limit() {
                return Err(too_many_members(options.limit()));
            }
            let cell = (0..3).fold(0, |cell, axis| {
                let (side, cells) = (turned.sides[axis], options.grid[axis]);
                // The cast rounds down, and takes NaN and all that is negative to 0.
                cell * cells + (((place[axis] + side / 2.0) / (side / cells as f32)) as usize).min(cells - 1)
            });
            fallible::push(&mut members, [row, point, cell].map(|number| number as i32))?;
        }
        Ok(())
    })?;
    members.sort_unstable();
    Ok(members.into())
}
