use ndarray::Ix2;

use super::{BallOptions, check, cpu};
use crate::error::Result;
use crate::op::*;
use crate::ops::points::arguments::{COUNTS, POINTS, QUERIES, QUERY_COUNTS, batch_with_queries, both_counts};

pub static BALL_QUERY: Op = Op {
    name: "ball_query",
    inputs: &[
        POINTS,
        QUERIES,
        input("cells", Role::Integers).optional(),
        input("query_cells", Role::Integers).optional(),
    ],
    options: &[
        float("radius"),
        int("max_points"),
        COUNTS,
        QUERY_COUNTS,
        flag("inclusive", false),
        ints("reach").optional(),
    ],
    outputs: &[output("indices", Like::Rows)],
    check: |call, device| {
        let cells = ["cells", "query_cells"].map(|name| call.optional_shape(name));
        check([call.shape("points"), call.shape("queries")], cells, &typed(call)?, device).map(drop)
    },
    shapes: |call| Ok(vec![vec![call.axis("queries", 0)?, call.size("max_points")?]]),
    run: |run| {
        either!(run, |given| ball_query(
            &given.get::<f32, Ix2>("points")?,
            &given.get::<f32, Ix2>("queries")?,
            given.optional::<i32, Ix2>("cells")?.as_deref(),
            given.optional::<i32, Ix2>("query_cells")?.as_deref(),
            typed(run.call)?,
        ) => |indices| outputs!["indices": indices])
    },
    samples: |draw| {
        let balls = batch_with_queries(draw).option("radius", 0.6).option("max_points", 12);
        let mut cells = |rows| draw.noise((rows, 3)).mapv(|value| (3.0 * value) as i32);
        let voxels = balls.clone().input("cells", cells(330)).input("query_cells", cells(40));
        vec![balls, voxels.option("reach", [1, 3, 2]).option("inclusive", true)]
    },
    ..Op::USUAL
};

fn typed(call: &Call) -> Result<BallOptions> {
    let has_reach = call.settings().iter().any(|(option, _)| option.name == "reach");
    Ok(BallOptions {
        radius: call.option("radius")?,
        max_points: call.option("max_points")?,
        counts: both_counts(call, "query_counts")?,
        inclusive: call.option("inclusive")?,
        reach: has_reach.then(|| call.per_fixed_axis("reach")).transpose()?,
    })
}
