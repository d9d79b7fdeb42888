use ndarray::Ix2;

use super::{ConvKind, PairsOptions, check, cpu, gpu};
use crate::error::Result;
use crate::op::*;
use crate::ops::sparse::arguments::*;

pub static INDICE_PAIRS: Op = Op {
    name: "indice_pairs",
    inputs: &[COORDS],
    options: &[
        BATCH_SIZE,
        SPATIAL_SHAPE,
        DUPLICATES,
        KERNEL_SIZE,
        STRIDE,
        PADDING,
        DILATION,
        KIND,
        OUTPUT_PADDING,
        MAX_SITES,
    ],
    outputs: &[OUT_COORDS, output("pair_counts", Like::Integers), output("pairs", Like::Integers)],
    check: |call, device| {
        let (grid, coords) = (sites(call, ())?, call.shape("coords"));
        let geometry = check(coords, grid.batch_size(), grid.spatial_shape(), &typed(call)?)?;
        device.map_or(Ok(()), |device| gpu::check_room_for_lists(device, coords[0], &geometry))
    },
    shapes: |call| {
        let offsets = call.sizes("kernel_size", axes(call)?)?.into_iter().fold(Size::from(1), |all, side| all * side);
        let rows = call.axis("coords", 0)?;
        let out_rows = if kind(call)? == ConvKind::Submanifold { rows.clone() } else { Size::counted() };
        Ok(vec![vec![out_rows, call.axis("coords", 1)?], vec![offsets.clone()], vec![2.into(), offsets, rows]])
    },
    run: |run| {
        let (grid, options) = (sites(run.call, ())?, typed(run.call)?);
        either!(run, |given| indice_pairs(&given.get::<i32, Ix2>("coords")?, grid.batch_size(), grid.spatial_shape(), options)
            => |found| outputs!["out_coords": found.out_coords, "pair_counts": found.pair_counts, "pairs": found.pairs])
    },
    samples: |draw| {
        let small = sample_sites(draw).0.option("kernel_size", [3, 3, 3]);
        let vast = small.clone().option("spatial_shape", [6000, 8000, 10_000]).option("duplicates", "first");
        let vast = vast.option("stride", [2, 1, 2]).option("padding", [1, 0, 2]).option("dilation", [1, 2, 1]);
        let grids = [small, vast.option("output_padding", [1, 0, 0]).option("max_sites", 9000)];
        ["submanifold", "regular", "transposed"]
            .map(|kind| grids.clone().map(|grid| grid.option("kind", kind)))
            .concat()
    },
    is_counted: true,
    ..Op::USUAL
};

fn typed(call: &Call) -> Result<PairsOptions> {
    kernel(call, kind(call)?, call.per_axis("kernel_size", axes(call)?)?)
}
