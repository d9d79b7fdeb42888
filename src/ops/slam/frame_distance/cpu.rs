use ndarray::{Array1, ArrayRef1, ArrayRef2, ArrayRef3, Axis};

use super::{FrameDistanceOptions, check};
use crate::error::Result;
use crate::ops::slam::camera::{Lens, Motion, NEAR};
use crate::{fallible, interrupt};

/// The reference for [`Device::frame_distance`](crate::Device::frame_distance), with the same arguments and errors.
pub fn frame_distance(
    poses: &ArrayRef2<f32>,
    disps: &ArrayRef3<f32>,
    intrinsics: &ArrayRef1<f32>,
    ii: &[usize],
    jj: &[usize],
    options: impl Into<FrameDistanceOptions>,
) -> Result<Array1<f32>> {
    let options = options.into();
    let sizes = check([poses.shape(), disps.shape(), intrinsics.shape()], ii, jj, &options, None)?;
    let (lens, beta) = (Lens::new(intrinsics), f64::from(options.beta));
    let flow_and_count = |frame, motion: Motion| -> Result<_> {
        let (mut flow, mut count) = (0.0, 0.0);
        for (y, row) in disps.index_axis(Axis(0), frame).outer_iter().enumerate() {
            interrupt::check()?;
            for (x, &disp) in row.iter().enumerate() {
                let point = motion.apply(lens.ray(x, y), disp.into());
                if point[2] > NEAR {
                    let [to_x, to_y] = lens.project(point);
                    flow += ((to_x - x as f64).powi(2) + (to_y - y as f64).powi(2)).sqrt();
                    count += 1.0;
                }
            }
        }
        Ok((flow, count))
    };
    let distances = ii.iter().zip(jj).map(|(&i, &j)| {
        let motion = Motion::between(poses, i, j);
        let (whole, shifted) = (flow_and_count(i, motion)?, flow_and_count(i, Motion::shift(motion.t))?);
        let weight = shifted.1 + beta * (whole.1 - shifted.1);
        let mean = (beta * whole.0 + (1.0 - beta) * shifted.0) / weight;
        Ok(if weight < 0.75 * sizes.pixels().max(1) as f64 { 1000.0 } else { mean as f32 })
    });
    Ok(fallible::try_collect(distances)?.into())
}
