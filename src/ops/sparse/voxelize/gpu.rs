//! The points are grouped by cell in a hash grid, which gives the voxels in order of first appearance.

use super::{AtCapacity, Sizes, VoxelTensors, VoxelizeOptions, VoxelizeOutput};
use crate::error::Result;
use crate::primitives::{HashGrid, HashParams, THREADS};
use crate::runtime::{Buffer, Recording, Slot, Work, kernel};
use crate::tensor::{Rows, Tensor};
use crate::wgsl::sparse::voxelize::points::Params as PointParams;

kernel!(CELLS: PointParams = "sparse/voxelize/cells");
kernel!(DESCRIBE: PointParams = "sparse/voxelize/describe");
kernel!(GATHER: PointParams = "sparse/voxelize/gather");
kernel!(MEAN: PointParams = "sparse/voxelize/mean");

pub fn voxelize(
    recording: &mut Recording,
    frames: &[Tensor<f32>],
    sizes: &Sizes,
    options: &VoxelizeOptions,
) -> Result<VoxelTensors> {
    let frames = frames.iter().zip(&sizes.points).enumerate().filter(|(_, (_, points))| **points > 0);
    // The voxels before each frame that has points, and after the last.
    let totals = recording.slots(1 + frames.clone().count());
    let count = Some(totals.plus(frames.clone().count()));
    let found: VoxelTensors = VoxelizeOutput {
        voxels: recording.output(&[sizes.voxels, options.max_points, sizes.columns])?.counted_by(0, count),
        coords: recording.output(&[sizes.voxels, 3])?.counted_by(0, count),
        site_coords: recording.output(&[sizes.voxels, 4])?.counted_by(0, count),
        counts: recording.output(&[sizes.voxels])?.counted_by(0, count),
        means: recording.output(&[sizes.voxels, sizes.columns])?.counted_by(0, count),
    };
    let mut most_earlier = 0;
    for (place, (number, (tensor, &points))) in frames.enumerate() {
        let frame =
            Frame { number, points, voxels: points.min(options.max_voxels), earlier: totals.plus(place), most_earlier };
        append(recording, tensor.whole("points")?, &frame, sizes, options, &found)?;
        most_earlier += frame.voxels;
    }
    Ok(found)
}

struct Frame {
    number: usize,
    points: usize,
    /// The most that it can have.
    voxels: usize,
    /// The count of the earlier frames' voxels, and the most that it can be. The next slot takes the new count.
    earlier: Slot,
    most_earlier: usize,
}

fn append(
    recording: &mut Recording,
    points: &Buffer,
    frame: &Frame,
    sizes: &Sizes,
    options: &VoxelizeOptions,
    found: &VoxelTensors,
) -> Result<()> {
    let count = recording.slots(1);
    let ([x0, y0, z0, ..], [dx, dy, dz], [nz, ny, nx]) = (options.range, options.voxel_size, sizes.spatial_shape);
    let params = PointParams {
        low: [x0, y0, z0, 0.0],
        size: [dx, dy, dz, 0.0],
        grid: [nx, ny, nz, 0].map(|cells| cells as u32),
        points: frame.points as u32,
        columns: sizes.columns as u32,
        max_points: options.max_points as u32,
        voxels: frame.voxels as u32,
        voxels_slot: count.index(),
        stops: (options.at_capacity == AtCapacity::Stop).into(),
        frame: frame.number as u32,
        earlier_slot: frame.earlier.index(),
        total_slot: frame.earlier.plus(1).index(),
        ..Default::default()
    };

    let cells = recording.scratch("the cells of points", 16 * frame.points)?;
    CELLS.with(params).read("points", points).write("cells", &cells).run(recording, frame.points.div_ceil(THREADS))?;
    let grid =
        HashParams::new(recording.device(), Rows { capacity: frame.points, slot: None }, 1, &sizes.spatial_shape);
    let groups = HashGrid::new(recording, &cells, grid, [None; 2])?.group_by_cell(recording, (frame.voxels, count))?;

    let counts = found.counts.whole("counts")?;
    let describe =
        groups.bind(DESCRIBE.with(params)).read("cells", &cells).write("coords", found.coords.whole("coords")?);
    describe
        .write("site_coords", found.site_coords.whole("site_coords")?)
        .write("counts", counts)
        .run(recording, frame.voxels.div_ceil(THREADS))?;
    let row = options.max_points * sizes.columns;
    for part in found.voxels.parts("an element", 1)? {
        let own = part.range.start.saturating_sub(frame.most_earlier * row)..part.range.end.min(frame.voxels * row);
        let [first_element, elements, skipped] = [part.range.start, part.range.len(), own.start].map(|at| at as u32);
        let params = PointParams { first_element, elements, skipped, ..params };
        let gather = groups.bind(GATHER.with(params)).read("counts", counts).read("points", points);
        recording.spend(own.len(), Work::Loads(4));
        gather.write("voxels", &part.buffer).run(recording, own.len().div_ceil(THREADS))?;
    }
    let mean = groups.bind(MEAN.with(params)).read("counts", counts).read("points", points);
    mean.write("means", found.means.whole("means")?)
        .run(recording, (frame.voxels * sizes.columns).div_ceil(THREADS))?;
    Ok(())
}
