use ndarray::{Array3, ArrayRef1, ArrayRef2, ArrayRef3};

use super::{check, neighbours};
use crate::error::Result;
use crate::ops::slam::camera::{Lens, Motion};
use crate::{fallible, interrupt};

/// The reference for [`Device::depth_filter`](crate::Device::depth_filter), with the same arguments and errors.
pub fn depth_filter(
    poses: &ArrayRef2<f32>,
    disps: &ArrayRef3<f32>,
    intrinsics: &ArrayRef1<f32>,
    frames: &[usize],
    thresholds: &ArrayRef1<f32>,
) -> Result<Array3<i32>> {
    let sizes = check([poses.shape(), disps.shape(), intrinsics.shape()], frames, thresholds.shape(), None)?;
    let (lens, height, width) = (Lens::new(intrinsics), sizes.height, sizes.width);
    let mut counts: Array3<i32> = fallible::zeros((frames.len(), height, width))?;
    for (entry, (&i, &threshold)) in frames.iter().zip(thresholds).enumerate() {
        for j in neighbours(i, sizes) {
            let motion = Motion::between(poses, i, j);
            let agrees = |y, x| {
                let disp = f64::from(disps[[i, y, x]]);
                let point = motion.apply(lens.ray(x, y), disp);
                let [x, y] = lens.project(point);
                let is_close = |[down, across]: [usize; 2]| {
                    let other = f64::from(disps[[j, y as usize + down, x as usize + across]]);
                    (point[2] / disp - 1.0 / other).abs() < threshold.into()
                };
                let is_inside = (0.0..width as f64 - 1.0).contains(&x) && (0.0..height as f64 - 1.0).contains(&y);
                is_inside && [[0, 0], [0, 1], [1, 0], [1, 1]].into_iter().any(is_close)
            };
            for y in 0..height {
                interrupt::check()?;
                (0..width).for_each(|x| counts[[entry, y, x]] += i32::from(agrees(y, x)));
            }
        }
    }
    Ok(counts)
}
