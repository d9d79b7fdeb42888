use ndarray::{Array4, ArrayRef1, ArrayRef2, ArrayRef3};

use super::check;
use crate::error::Result;
use crate::fallible;
use crate::ops::slam::camera::{Lens, Motion};

/// The reference for [`Device::back_project`](crate::Device::back_project), with the same arguments and errors.
pub fn back_project(
    poses: &ArrayRef2<f32>,
    disps: &ArrayRef3<f32>,
    intrinsics: &ArrayRef1<f32>,
) -> Result<Array4<f32>> {
    let sizes = check([poses.shape(), disps.shape(), intrinsics.shape()], None)?;
    let lens = Lens::new(intrinsics);
    let motions = fallible::collect((0..sizes.maps).map(|frame| Motion::of(poses, frame)))?;
    fallible::array((sizes.maps, sizes.height, sizes.width, 3), |(frame, y, x, axis)| {
        let motion = motions[frame];
        (motion.rotate(lens.ray(x, y))[axis] / f64::from(disps[[frame, y, x]]) + motion.t[axis]) as f32
    })
}
