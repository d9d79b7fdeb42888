use ndarray::Ix2;

use super::{PointsInBoxesOptions, check, cpu};
use crate::error::Result;
use crate::op::*;
use crate::ops::points::arguments::{BOX_COUNTS, BOXES, COUNTS, MARGIN, POINTS, batch_with_boxes, both_counts};

pub static POINTS_IN_BOXES: Op = Op {
    name: "points_in_boxes",
    inputs: &[POINTS, BOXES],
    options: &[COUNTS, BOX_COUNTS, MARGIN],
    outputs: &[output("box", Like::Rows)],
    check: |call, device| check([call.shape("points"), call.shape("boxes")], &typed(call)?, device).map(drop),
    shapes: |call| Ok(vec![vec![call.axis("points", 0)?]]),
    run: |run| {
        either!(run, |given| points_in_boxes(
            &given.get::<f32, Ix2>("points")?,
            &given.get::<f32, Ix2>("boxes")?,
            typed(run.call)?,
        ) => |lowest| outputs!["box": lowest])
    },
    samples: |draw| vec![batch_with_boxes(draw), batch_with_boxes(draw).option("margin", 0.1)],
    ..Op::USUAL
};

fn typed(call: &Call) -> Result<PointsInBoxesOptions> {
    Ok(PointsInBoxesOptions { counts: both_counts(call, "box_counts")?, margin: call.option("margin")? })
}
