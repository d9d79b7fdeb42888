//! A hash of the points' cells gives each point the first one in its cell. A stable sort by that puts the voxels in
//! order of first appearance, and a scan numbers them.

use super::{AtCapacity, Sizes, VoxelTensors, VoxelizeOptions, VoxelizeOutput};
use crate::error::Result;
use crate::ops::sparse::indice_pairs::hash::{SiteParams, Trust, Voxels};
use crate::ops::sparse::indice_pairs::{ConvKind, PairsOptions, geometry};
use crate::primitives::{THREADS, scan, sort};
use crate::runtime::{Buffer, Recording, Work, kernel};
use crate::tensor::Rows;
use crate::wgsl::sparse::voxelize::points::Params as PointParams;

kernel!(CELLS: PointParams = "sparse/voxelize/cells");
kernel!(GROUP: SiteParams = "sparse/voxelize/group");
scan!(STARTS: PointParams = "sparse/voxelize/starts");
kernel!(DESCRIBE: PointParams = "sparse/voxelize/describe");
kernel!(GATHER: PointParams = "sparse/voxelize/gather");
kernel!(MEAN: PointParams = "sparse/voxelize/mean");

pub fn voxelize(
    recording: &mut Recording,
    points: &Buffer,
    sizes: &Sizes,
    options: &VoxelizeOptions,
) -> Result<VoxelTensors> {
    let count = recording.slots(1);
    let found: VoxelTensors = VoxelizeOutput {
        voxels: recording.output(&[sizes.voxels, options.max_points, sizes.columns])?.counted_by(0, Some(count)),
        coords: recording.output(&[sizes.voxels, 3])?.counted_by(0, Some(count)),
        site_coords: recording.output(&[sizes.voxels, 4])?.counted_by(0, Some(count)),
        counts: recording.output(&[sizes.voxels])?.counted_by(0, Some(count)),
        means: recording.output(&[sizes.voxels, sizes.columns])?.counted_by(0, Some(count)),
    };
    if sizes.points == 0 {
        return Ok(found);
    }
    let ([x0, y0, z0, ..], [dx, dy, dz], [nz, ny, nx]) = (options.range, options.voxel_size, sizes.spatial_shape);
    let params = PointParams {
        low: [x0, y0, z0, 0.0],
        size: [dx, dy, dz, 0.0],
        grid: [nx, ny, nz, 0].map(|cells| cells as u32),
        points: sizes.points as u32,
        columns: sizes.columns as u32,
        max_points: options.max_points as u32,
        voxels: sizes.voxels as u32,
        voxels_slot: count.index(),
        stops: (options.at_capacity == AtCapacity::Stop).into(),
        segments: 1,
        items: sizes.points as u32,
        ..Default::default()
    };

    let cells = recording.scratch("the cells of points", 16 * sizes.points)?;
    CELLS.with(params).read("points", points).write("cells", &cells).run(recording, sizes.points.div_ceil(THREADS))?;
    let sorted = sort_by_cell(recording, &cells, sizes)?;
    let starts = recording.scratch("the starts of voxels", 4 * (sizes.voxels + 1))?;
    STARTS.run(recording, 1, sizes.points, |kernel| {
        kernel.with(params).read("sorted", &sorted).write("starts", &starts)
    })?;

    let counts = found.counts.whole("counts")?;
    let describe = DESCRIBE
        .with(params)
        .read("sorted", &sorted)
        .read("starts", &starts)
        .read("cells", &cells)
        .write("coords", found.coords.whole("coords")?);
    describe
        .write("site_coords", found.site_coords.whole("site_coords")?)
        .write("counts", counts)
        .run(recording, sizes.voxels.div_ceil(THREADS))?;
    for part in found.voxels.parts("an element", 1)? {
        let params =
            PointParams { first_element: part.range.start as u32, elements: part.range.len() as u32, ..params };
        let gather = GATHER
            .with(params)
            .read("sorted", &sorted)
            .read("starts", &starts)
            .read("counts", counts)
            .read("points", points);
        recording.spend(part.range.len(), Work::Loads(4));
        gather.write("voxels", &part.buffer).run(recording, part.range.len().div_ceil(THREADS))?;
    }
    let mean =
        MEAN.with(params).read("sorted", &sorted).read("starts", &starts).read("counts", counts).read("points", points);
    mean.write("means", found.means.whole("means")?)
        .run(recording, (sizes.voxels * sizes.columns).div_ceil(THREADS))?;
    Ok(found)
}

/// See `group.wgsl`.
fn sort_by_cell(recording: &mut Recording, cells: &Buffer, sizes: &Sizes) -> Result<Buffer> {
    let one_tap = PairsOptions::new(ConvKind::Submanifold, [1; 3]);
    let geometry = geometry::check(&[sizes.points, 4], 1, &sizes.spatial_shape, &one_tap)?;
    let hash =
        Voxels::hash(recording, cells, Rows { capacity: sizes.points, slot: None }, &geometry, Trust::Unfiltered)?;
    let tiles = hash.bind(&GROUP, SiteParams { count: sizes.points as u32, ..hash.params });
    sort(recording, "the order of points", tiles, sizes.points)
}
