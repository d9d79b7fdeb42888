use super::{check, cpu};
use crate::op::*;
use crate::ops::slam::arguments::{DISPS, II, INTRINSICS, JJ, POSES, flight, keyframe_shapes, maps, on_keyframes};

pub static REPROJECT: Op = Op {
    name: "reproject",
    inputs: &[POSES, DISPS, INTRINSICS],
    options: &[II, JJ],
    outputs: &[output("coords", Like::Input("disps")), output("valid", Like::Integers)],
    check: |call, device| check(keyframe_shapes(call), &call.indices("ii")?, &call.indices("jj")?, device).map(drop),
    shapes: |call| {
        let valid = maps(call, Size::of(call.indices("ii")?.len()))?;
        Ok(vec![[&valid[..], &[Size::of(2)]].concat(), valid])
    },
    run: |run| {
        let (ii, jj) = (run.call.indices("ii")?, run.call.indices("jj")?);
        on_keyframes!(run, |given| reproject(&ii, &jj) => |found| outputs!["coords": found.coords, "valid": found.valid])
    },
    samples: |draw| vec![flight(draw).option("ii", [0, 6, 2]).option("jj", [1, 3, 2])],
    ..Op::USUAL
};
