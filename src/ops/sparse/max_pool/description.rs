use ndarray::Ix2;

use super::cpu;
use crate::error::Result;
use crate::op::*;
use crate::ops::sparse::arguments::*;
use crate::ops::sparse::check_features;
use crate::ops::sparse::indice_pairs::{ConvKind, PairsOptions};
use crate::ops::sparse::link::{check_map, layer_outputs, link};

pub static SPARSE_MAX_POOL: Op = Op {
    name: "sparse_max_pool",
    inputs: &[FEATURES, COORDS, MEMO],
    options: &[BATCH_SIZE, SPATIAL_SHAPE, DUPLICATES, KERNEL_SIZE, STRIDE, PADDING, DILATION, MAX_SITES],
    outputs: &[OUTPUT, OUT_COORDS, OUT_MEMO],
    check: |call, device| {
        check_map(call, device, &typed(call)?)?;
        check_features("features", call.shape("features"), call.shape("coords")[0]).map(drop)
    },
    shapes: |call| {
        Ok(vec![vec![Size::counted(), call.axis("features", 1)?], vec![Size::counted(), call.axis("coords", 1)?]])
    },
    run: for_features!(forward),
    backward: Some(Backward { run: for_features!(backward), reads_values: |_| true }),
    samples: |draw| {
        let (sites, rows) = sample_sites(draw);
        let [thin, wide] = [3, 16].map(|channels| {
            sites.clone().input("features", draw.noise((rows, channels))).option("kernel_size", [2, 3, 2])
        });
        let wide = wide.option("stride", [2, 2, 2]).option("padding", [0, 1, 1]).option("dilation", [1, 1, 2]);
        vec![thin, wide.option("duplicates", "first").option("max_sites", 999)]
    },
    is_counted: true,
    ..Op::USUAL
};

fn typed(call: &Call) -> Result<PairsOptions> {
    kernel(call, ConvKind::Regular, call.per_axis("kernel_size", axes(call)?)?)
}

fn forward<T: Feature>(run: &mut Run<'_>) -> Result<Values<'static>> {
    let link = link(run, typed(run.call)?)?;
    either!(run, |given| sparse_max_pool(&given.features_on::<T>(given.map(&link, false).input_sites())?, &given.map(&link, false))
        => |output| layer_outputs(&link, output.features, output.sites))
}

fn backward<T: Feature>(run: &mut Run<'_>) -> Result<Values<'static>> {
    let link = link(run, typed(run.call)?)?;
    either!(run, |given| sparse_max_pool_backward(
        &given.get::<T, Ix2>("grad_output")?,
        &given.features_on::<T>(given.map(&link, false).input_sites())?,
        &given.map(&link, false),
    ) => |gradient| outputs!["features": gradient])
}
