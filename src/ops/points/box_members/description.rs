use ndarray::Ix2;

use super::{BoxMembersOptions, check, cpu, record};
use crate::error::Result;
use crate::op::*;
use crate::ops::points::arguments::{BOX_COUNTS, BOXES, COUNTS, MARGIN, POINTS, batch_with_boxes, both_counts};
use crate::runtime::Recording;

pub static BOX_MEMBERS: Op = Op {
    name: "box_members",
    inputs: &[POINTS, BOXES],
    options: &[COUNTS, BOX_COUNTS, MARGIN, ints("grid").or(1.0)],
    outputs: &[output("members", Like::Rows)],
    check: |call, device| check([call.shape("points"), call.shape("boxes")], &typed(call)?, device).map(drop),
    shapes: |_| Ok(vec![vec![Size::counted(), 3.into()]]),
    run: |run| {
        let options = typed(run.call)?;
        let Some(recording) = &mut run.recording else {
            let [points, boxes] = ["points", "boxes"].map(|name| Arrays(run.inputs).get::<f32, Ix2>(name));
            return Ok(outputs!["members": cpu::box_members(&points?, &boxes?, options)?]);
        };
        let [points, boxes] = ["points", "boxes"].map(|name| Tensors(run.inputs).get::<f32, Ix2>(name));
        // No op feeds this one, so its inputs have their values.
        let finish = run.finish.unwrap_or(&Recording::finish);
        Ok(outputs!["members": record(recording, [&points?, &boxes?], &options, Some(finish))?])
    },
    samples: |draw| {
        vec![batch_with_boxes(draw), batch_with_boxes(draw).option("margin", 0.1).option("grid", [4, 3, 2])]
    },
    is_counted: true,
    ..Op::USUAL
};

fn typed(call: &Call) -> Result<BoxMembersOptions> {
    let (counts, margin) = (both_counts(call, "box_counts")?, call.option("margin")?);
    Ok(BoxMembersOptions { counts, margin, grid: call.per_fixed_axis("grid")?, max_members: None })
}
