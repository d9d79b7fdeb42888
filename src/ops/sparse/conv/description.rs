use ndarray::{Ix1, Ix2, IxDyn};

use super::{ConvOptions, LAYOUT_HINT, check_room, check_vectors, check_weight, cpu};
use crate::error::{Error, Result, require};
use crate::op::*;
use crate::ops::sparse::arguments::*;
use crate::ops::sparse::indice_pairs::{ConvKind, PairsOptions};
use crate::ops::sparse::link::{check_map, layer_outputs, link};
use crate::ops::sparse::{check_channels, check_features};
use crate::runtime::Device;

pub static SPARSE_CONV: Op = Op {
    name: "sparse_conv",
    inputs: &[
        FEATURES,
        COORDS,
        input("weight", Role::Features).learned(),
        input("bias", Role::WideFeatures).optional().learned(),
        input("scale", Role::WideFeatures).optional().unlisted(),
        input("residual", Role::Features).optional().unlisted(),
        MEMO,
    ],
    options: &[
        BATCH_SIZE,
        SPATIAL_SHAPE,
        DUPLICATES,
        STRIDE,
        PADDING,
        DILATION,
        KIND,
        OUTPUT_PADDING,
        flag("inverse", false),
        flag("relu", false).listing(Listing::Unlisted),
        MAX_SITES,
    ],
    outputs: &[OUTPUT, Output { repeats_input: keeps_sites, ..OUT_COORDS }, OUT_MEMO],
    check,
    shapes: |call| {
        let rows = if keeps_sites(call) { call.axis("coords", 0)? } else { Size::counted() };
        Ok(vec![vec![rows.clone(), call.axis("weight", 0)?], vec![rows, call.axis("coords", 1)?]])
    },
    run: for_features!(forward),
    backward: Some(Backward { run: for_features!(backward), reads_values: |_| true }),
    samples,
    is_product: true,
    is_counted: true,
    ..Op::USUAL
};

fn keeps_sites(call: &Call) -> bool {
    kind(call) == Ok(ConvKind::Submanifold) || call.option("inverse") == Ok(true)
}

fn typed(call: &Call) -> Result<PairsOptions> {
    let (weight, axes) = (call.shape("weight"), axes(call)?);
    require!(
        weight.len() == axes + 2,
        "weight must have the shape [Cout, *kernel_size, Cin], with the {axes} axes of spatial_shape, but has {weight:?}"
    );
    kernel(call, kind(call)?, weight[1..=axes].to_vec())
}

fn check(call: &Call, device: Option<&Device>) -> Result<()> {
    let (kernel, weight, features) = (typed(call)?, call.shape("weight"), call.shape("features"));
    let channels = check_channels("features", features)?;
    let out_channels = check_weight(weight, &weight[1..weight.len() - 1], channels)?;
    let geometry = check_map(call, device, &kernel).map_err(blame_weight)?;
    if !call.option::<bool>("inverse")? {
        check_features("features", features, call.shape("coords")[0])?;
    }
    check_vectors(["scale", "bias"].map(|name| call.optional_shape(name)), out_channels)?;
    let has_epilogue = call.has("scale") || call.has("residual") || call.option("relu")?;
    require!(
        !call.is_backward || !has_epilogue,
        "residual, scale and relu have no backward pass, but there is a grad_output"
    );
    device.map_or(Ok(()), |device| check_room(device, geometry.offsets, channels, out_channels))
}

/// A convolution has no option `kernel_size`, so an error that names it says where it comes from.
fn blame_weight(error: Error) -> Error {
    if !error.to_string().contains("kernel_size") {
        return error;
    }
    Error::new(error.kind(), format_args!("{error} (kernel_size is that of weight; {LAYOUT_HINT})"))
}

fn forward<T: Feature>(run: &mut Run<'_>) -> Result<Values<'static>> {
    let (call, link) = (run.call, link(run, typed(run.call)?)?);
    let (is_inverse, relu) = (call.option("inverse")?, call.option("relu")?);
    either!(run, |given| convolve(
        &given.features_on::<T>(given.map(&link, is_inverse).input_sites())?,
        &given.map(&link, is_inverse),
        &given.get::<T, IxDyn>("weight")?,
        given.optional::<T, Ix2>("residual")?.as_deref(),
        ConvOptions::new()
            .scale(&call.has("scale").then(|| given.owned::<f32, Ix1>("scale")).transpose()?)
            .bias(&call.has("bias").then(|| given.owned::<f32, Ix1>("bias")).transpose()?)
            .relu(relu),
    ) => |output| layer_outputs(&link, output.features, output.sites))
}

fn backward<T: Feature>(run: &mut Run<'_>) -> Result<Values<'static>> {
    let (is_inverse, link) = (run.call.option("inverse")?, link(run, typed(run.call)?)?);
    either!(run, |given| sparse_conv_gradients(
        &given.get::<T, Ix2>("grad_output")?,
        &given.features_on::<T>(given.map(&link, is_inverse).input_sites())?,
        &given.map(&link, is_inverse),
        &given.get::<T, IxDyn>("weight")?,
        ["features", "weight", "bias"].map(|name| run.call.wants(name)),
    ) => |found| outputs!["features": found.features, "weight": found.weight, "bias": found.bias])
}

fn samples(draw: &mut Draw) -> Vec<Sample> {
    let (sites, rows) = sample_sites(draw);
    let (scale, residual) = (draw.noise(32), draw.noise((rows, 5)));
    let mut layer = |rows, [channels, out_channels]: [usize; 2], kind| {
        let weight = draw.noise((out_channels, 3, 1, 3, channels)) / 8.0;
        let layer = sites.clone().input("features", draw.noise((rows, channels))).input("weight", weight);
        layer.input("bias", draw.noise(out_channels)).option("kind", kind)
    };
    vec![
        layer(rows, [3, 5], "submanifold"),
        layer(rows, [16, 16], "submanifold").option("dilation", [1, 1, 2]).option("duplicates", "first"),
        layer(rows, [4, 3], "regular")
            .option("stride", [2, 2, 2])
            .option("padding", [1, 0, 1])
            .option("max_sites", 999),
        layer(rows, [2, 3], "transposed").option("stride", [2, 1, 1]).option("output_padding", [1, 0, 0]),
        layer(rows, [3, 2], "submanifold").option("inverse", true),
        layer(rows, [16, 32], "regular").input("scale", scale).option("relu", true),
        layer(rows, [3, 5], "submanifold").input("residual", residual).option("relu", true),
    ]
}
