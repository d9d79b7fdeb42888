//! The points are grouped by cell in a hash grid, which gives the voxels in order of first appearance.

use super::{AtCapacity, Sizes, VoxelTensors, VoxelizeOptions, VoxelizeOutput};
use crate::error::Result;
use crate::primitives::{HashGrid, HashParams, THREADS};
use crate::runtime::{Buffer, Recording, Work, kernel};
use crate::tensor::Rows;
use crate::wgsl::sparse::voxelize::points::Params as PointParams;

kernel!(CELLS: PointParams = "sparse/voxelize/cells");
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
        ..Default::default()
    };

    let cells = recording.scratch("the cells of points", 16 * sizes.points)?;
    CELLS.with(params).read("points", points).write("cells", &cells).run(recording, sizes.points.div_ceil(THREADS))?;
    let grid =
        HashParams::new(recording.device(), Rows { capacity: sizes.points, slot: None }, 1, &sizes.spatial_shape);
    let groups = HashGrid::new(recording, &cells, grid, [None; 2])?.group_by_cell(recording, (sizes.voxels, count))?;

    let counts = found.counts.whole("counts")?;
    let describe =
        groups.bind(DESCRIBE.with(params)).read("cells", &cells).write("coords", found.coords.whole("coords")?);
    describe
        .write("site_coords", found.site_coords.whole("site_coords")?)
        .write("counts", counts)
        .run(recording, sizes.voxels.div_ceil(THREADS))?;
    for part in found.voxels.parts("an element", 1)? {
        let params =
            PointParams { first_element: part.range.start as u32, elements: part.range.len() as u32, ..params };
        let gather = groups.bind(GATHER.with(params)).read("counts", counts).read("points", points);
        recording.spend(part.range.len(), Work::Loads(4));
        gather.write("voxels", &part.buffer).run(recording, part.range.len().div_ceil(THREADS))?;
    }
    let mean = groups.bind(MEAN.with(params)).read("counts", counts).read("points", points);
    mean.write("means", found.means.whole("means")?)
        .run(recording, (sizes.voxels * sizes.columns).div_ceil(THREADS))?;
    Ok(found)
}
