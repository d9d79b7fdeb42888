use super::{check, cpu};
use crate::op::*;
use crate::ops::slam::arguments::{DISPS, INTRINSICS, POSES, flight, keyframe_shapes, maps, on_keyframes};

pub static BACK_PROJECT: Op = Op {
    name: "back_project",
    inputs: &[POSES, DISPS, INTRINSICS],
    outputs: &[output("points", Like::Input("poses"))],
    check: |call, device| check(keyframe_shapes(call), device).map(drop),
    shapes: |call| Ok(vec![[maps(call, call.axis("disps", 0)?)?, vec![Size::of(3)]].concat()]),
    run: |run| on_keyframes!(run, |given| back_project() => |points| outputs!["points": points]),
    samples: |draw| vec![flight(draw)],
    ..Op::USUAL
};
