use ndarray::Ix2;

use super::{AtCapacity, VoxelizeOptions, check, cpu};
use crate::error::{Result, invalid};
use crate::op::*;

pub static VOXELIZE: Op = Op {
    name: "voxelize",
    inputs: &[input("points", Role::Positions(Frame::Points("range")))],
    options: &[
        floats("voxel_size"),
        floats("range"),
        int("max_points"),
        int("max_voxels"),
        word("at_capacity", &["skip", "stop"]).or_first(),
    ],
    outputs: &[
        output("voxels", Like::Input("points")),
        output("coords", Like::Integers),
        output("counts", Like::Integers),
        output("means", Like::Input("points")),
    ],
    check: |call, device| {
        let sizes = check(&call.shapes_in("points"), &typed(call)?)?;
        device.map_or(Ok(()), |device| sizes.check_room(device))
    },
    shapes: |call| shapes(call, 3),
    run: |run| {
        either!(run, |given| voxelize(&given.get::<f32, Ix2>("points")?, typed(run.call)?) => |found| {
            outputs!["voxels": found.voxels, "coords": found.coords, "counts": found.counts, "means": found.means]
        })
    },
    samples: |draw| {
        let cloud = Sample::default().input("points", draw.noise((900, 4))).option("range", [-1, -1, -1, 1, 1, 1]);
        let cloud = cloud.option("voxel_size", [0.2, 0.2, 0.5]).option("max_points", 3).option("max_voxels", 150);
        vec![cloud.clone(), cloud.option("at_capacity", "stop")]
    },
    is_counted: true,
    ..Op::USUAL
};

pub static VOXELIZE_BATCH: Op = Op {
    name: "voxelize_batch",
    inputs: &[input("points", Role::Floats).list()],
    outputs: &[
        output("voxels", Like::Input("points")),
        output("site_coords", Like::Integers),
        output("counts", Like::Integers),
        output("means", Like::Input("points")),
    ],
    shapes: |call| shapes(call, 4),
    run: |run| {
        either!(run, |given| voxelize_batch(&given.list::<f32, Ix2>("points")?, typed(run.call)?) => |found| {
            outputs!["voxels": found.voxels, "site_coords": found.site_coords, "counts": found.counts, "means": found.means]
        })
    },
    samples: |draw| {
        let clouds = (VOXELIZE.samples)(draw).into_iter();
        clouds.map(|cloud| cloud.input("points", draw.noise((60, 4))).input("points", draw.noise((300, 4)))).collect()
    },
    listing: Listing::Unlisted,
    ..VOXELIZE
};

fn shapes(call: &Call, coords: i64) -> Result<Vec<Vec<Size>>> {
    let columns = call.axis("points", 1)?;
    let inner = [vec![call.size("max_points")?, columns.clone()], vec![coords.into()], vec![], vec![columns]];
    Ok(inner.map(|inner| [vec![Size::counted()], inner].concat()).into())
}

fn typed(call: &Call) -> Result<VoxelizeOptions> {
    let range = call.option::<Vec<f32>>("range")?;
    let range = range.try_into().map_err(|range| invalid!("the option range must have 6 entries, but is {range:?}"))?;
    let (max_points, max_voxels) = (call.option("max_points")?, call.option("max_voxels")?);
    let stops = call.option::<&str>("at_capacity")? == "stop";
    let options = VoxelizeOptions::new(call.per_fixed_axis("voxel_size")?, range, max_points, max_voxels);
    Ok(options.at_capacity(if stops { AtCapacity::Stop } else { AtCapacity::Skip }))
}
