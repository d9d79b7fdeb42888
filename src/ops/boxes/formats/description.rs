use ndarray::{Ix1, Ix2};

use super::{check_centres, check_rois, cpu};
use crate::op::*;

pub static BOXES_FROM_CENTRES: Op = Op {
    name: "boxes_from_centres",
    inputs: &[input("boxes", Role::Floats)],
    outputs: &[output("boxes", Like::Input("boxes"))],
    check: |call, _| check_centres(call.shape("boxes")),
    shapes: |call| Ok(vec![vec![call.axis("boxes", 0)?, 4.into()]]),
    run: |run| either!(run, |given| boxes_from_centres(&given.get::<f32, Ix2>("boxes")?) => |to| outputs!["boxes": to]),
    samples: |draw| vec![Sample::default().input("boxes", draw.boxes(300, 100.0))],
    listing: Listing::Unlisted,
    ..Op::USUAL
};

pub static BOXES_TO_ROIS: Op = Op {
    name: "boxes_to_rois",
    inputs: &[input("boxes", Role::Floats), input("images", Role::Integers).optional()],
    outputs: &[output("rois", Like::Input("boxes"))],
    check: |call, _| check_rois(call.shape("boxes"), call.optional_shape("images")),
    shapes: |call| Ok(vec![vec![call.axis("boxes", 0)?, 5.into()]]),
    run: |run| {
        either!(run, |given| boxes_to_rois(&given.get::<f32, Ix2>("boxes")?, given.optional::<i32, Ix1>("images")?.as_deref())
            => |rois| outputs!["rois": rois])
    },
    samples: |draw| {
        let boxes = Sample::default().input("boxes", draw.boxes(300, 100.0));
        vec![boxes.clone(), boxes.input("images", draw.below(300, 3))]
    },
    ..BOXES_FROM_CENTRES
};
