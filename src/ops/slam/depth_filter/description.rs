use ndarray::{Ix1, array};

use super::{check, cpu};
use crate::op::*;
use crate::ops::slam::arguments::{DISPS, INTRINSICS, POSES, flight, frames, keyframe_shapes, maps, on_keyframes};

pub static DEPTH_FILTER: Op = Op {
    name: "depth_filter",
    inputs: &[POSES, DISPS, INTRINSICS, input("thresholds", Role::Floats)],
    options: &[frames("frames")],
    outputs: &[output("counts", Like::Integers)],
    check: |call, device| {
        check(keyframe_shapes(call), &call.indices("frames")?, call.shape("thresholds"), device).map(drop)
    },
    shapes: |call| Ok(vec![maps(call, call.axis("thresholds", 0)?)?]),
    run: |run| {
        let frames = run.call.indices("frames")?;
        on_keyframes!(run, |given| depth_filter(&frames, &given.get::<f32, Ix1>("thresholds")?)
            => |counts| outputs!["counts": counts])
    },
    samples: |draw| vec![flight(draw).input("thresholds", array![0.05_f32, 0.02]).option("frames", [3, 1])],
    ..Op::USUAL
};
