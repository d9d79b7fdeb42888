use ndarray::{Ix1, IxDyn};

use super::{check, cpu};
use crate::error::Result;
use crate::op::*;

pub static GATHER_ROWS: Op = Op {
    name: "gather_rows",
    inputs: &[input("source", Role::Elements), input("rows", Role::Integers)],
    outputs: &[output("output", Like::Input("source"))],
    check: |call, _| check(call.shape("source"), call.shape("rows")).map(drop),
    shapes: |call| {
        let inner = (1..call.shape("source").len()).map(|axis| call.axis("source", axis));
        Ok(vec![[call.axis("rows", 0)].into_iter().chain(inner).collect::<Result<_>>()?])
    },
    run: |run| match run.inputs.iter().find(|(name, _)| *name == "source") {
        Some((_, Value::F16(_))) => gather::<half::f16>(run),
        Some((_, Value::I32(_))) => gather::<i32>(run),
        _ => gather::<f32>(run),
    },
    samples: |draw| {
        let rows = Sample::default().input("rows", draw.below(41, 30));
        vec![rows.clone().input("source", draw.noise((30, 3))), rows.input("source", draw.below(30, 99))]
    },
    listing: Listing::Unlisted,
    ..Op::USUAL
};

fn gather<T: Stored>(run: &mut Run<'_>) -> Result<Values<'static>> {
    either!(run, |given| gather_rows(&given.get::<T, IxDyn>("source")?, &given.get::<i32, Ix1>("rows")?)
        => |output| outputs!["output": output])
}
