use ndarray::Ix2;

use super::{FarthestOptions, check, cpu};
use crate::error::{Result, require};
use crate::op::*;
use crate::ops::points::arguments::{COUNTS, POINTS, batch, counts};

pub static FARTHEST_POINTS: Op = Op {
    name: "farthest_points",
    inputs: &[POINTS],
    options: &[int("samples").optional(), COUNTS, counts("sample_counts"), float("min_square_norm").or(0.0)],
    outputs: &[output("indices", Like::Rows)],
    check: |call, device| check(call.shape("points"), &typed(call)?, device).map(drop),
    shapes: |call| {
        let options = typed(call)?;
        Ok(vec![vec![match options.sample_counts {
            Some(counts) => Size::of(counts.into_iter().fold(0, usize::saturating_add)),
            None => call.size("samples")? * Size::of(options.counts.map_or(1, |counts| counts.len())),
        }]])
    },
    run: |run| {
        either!(run, |given| farthest_points(&given.get::<f32, Ix2>("points")?, typed(run.call)?)
            => |indices| outputs!["indices": indices])
    },
    samples: |draw| {
        let ragged = batch(draw).option("sample_counts", [40, 2, 35]).option("min_square_norm", 0.5);
        vec![Sample::default().input("points", draw.noise((200, 3))).option("samples", 20), ragged]
    },
    ..Op::USUAL
};

fn typed(call: &Call) -> Result<FarthestOptions> {
    let (samples, sample_counts) = (call.optional("samples")?, call.optional("sample_counts")?);
    require!(samples.is_some() || sample_counts.is_some(), "farthest_points needs samples or sample_counts");
    let (counts, min_square_norm) = (call.optional("counts")?, call.option("min_square_norm")?);
    Ok(FarthestOptions { samples: samples.unwrap_or(0), sample_counts, counts, min_square_norm })
}
