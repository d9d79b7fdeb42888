use ndarray::{ArrayRef1, ArrayRef2, ArrayRef3};

use super::{ReprojectOutput, check};
use crate::error::Result;
use crate::fallible;
use crate::ops::slam::camera::{Lens, Motion, NEAR};

/// The reference for [`Device::reproject`](crate::Device::reproject), with the same arguments and errors.
pub fn reproject(
    poses: &ArrayRef2<f32>,
    disps: &ArrayRef3<f32>,
    intrinsics: &ArrayRef1<f32>,
    ii: &[usize],
    jj: &[usize],
) -> Result<ReprojectOutput> {
    let sizes = check([poses.shape(), disps.shape(), intrinsics.shape()], ii, jj, None)?;
    let lens = Lens::new(intrinsics);
    let motions = fallible::collect(ii.iter().zip(jj).map(|(&i, &j)| Motion::between(poses, i, j)))?;
    let point = |edge: usize, y, x| motions[edge].apply(lens.ray(x, y), disps[[ii[edge], y, x]].into());
    let coords = fallible::array((ii.len(), sizes.height, sizes.width, 2), |(edge, y, x, axis)| {
        let point = point(edge, y, x);
        if point[2] > 0.01 { lens.project(point)[axis] as f32 } else { [x, y][axis] as f32 }
    })?;
    let valid = fallible::array((ii.len(), sizes.height, sizes.width), |(e, y, x)| (point(e, y, x)[2] > NEAR).into())?;
    Ok(ReprojectOutput { coords, valid })
}
