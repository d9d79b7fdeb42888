use ndarray::Ix2;

use super::{NearestOptions, check, cpu};
use crate::error::Result;
use crate::op::*;
use crate::ops::points::arguments::{COUNTS, POINTS, QUERIES, QUERY_COUNTS, batch_with_queries, both_counts};

pub static NEAREST_NEIGHBOURS: Op = Op {
    name: "nearest_neighbours",
    inputs: &[POINTS, QUERIES],
    options: &[int("k").or(3.0), COUNTS, QUERY_COUNTS],
    outputs: &[output("indices", Like::Rows), output("square_distances", Like::Input("points"))],
    check: |call, device| check([call.shape("points"), call.shape("queries")], &typed(call)?, device).map(drop),
    shapes: |call| Ok(vec![vec![call.axis("queries", 0)?, call.size("k")?]; 2]),
    run: |run| {
        either!(run, |given| nearest_neighbours(
            &given.get::<f32, Ix2>("points")?,
            &given.get::<f32, Ix2>("queries")?,
            typed(run.call)?,
        ) => |found| outputs!["indices": found.indices, "square_distances": found.square_distances])
    },
    samples: |draw| vec![batch_with_queries(draw), batch_with_queries(draw).option("k", 35)],
    ..Op::USUAL
};

fn typed(call: &Call) -> Result<NearestOptions> {
    Ok(NearestOptions { k: call.option("k")?, counts: both_counts(call, "query_counts")? })
}
