use std::collections::HashMap;

use ndarray::{Array2, ArrayRef2, ArrayView1, ArrayView2};

use super::{AtCapacity, VoxelizeOptions, VoxelizeOutput, check};
use crate::error::Result;
use crate::fallible;
use crate::ops::shapes_of;

/// The reference for [`Device::voxelize`](crate::Device::voxelize), with the same arguments and errors.
pub fn voxelize(points: &ArrayRef2<f32>, options: impl Into<VoxelizeOptions>) -> Result<VoxelizeOutput> {
    voxelize_batch(&[points.view()], options)
}

/// The reference for [`Device::voxelize_batch`](crate::Device::voxelize_batch), with the same arguments and errors.
pub fn voxelize_batch(frames: &[ArrayView2<'_, f32>], options: impl Into<VoxelizeOptions>) -> Result<VoxelizeOutput> {
    let options = options.into();
    let sizes = check(&shapes_of(frames), &options)?;

    let mut cells = vec![];
    let mut stored: Vec<Vec<usize>> = vec![];
    for (frame, points) in frames.iter().enumerate() {
        let mut voxel_of = HashMap::new();
        for (index, point) in points.outer_iter().enumerate() {
            let Some(cell @ [z, y, x]) = cell_of(point, &options, sizes.spatial_shape) else { continue };
            if !voxel_of.contains_key(&cell) && voxel_of.len() == options.max_voxels {
                match options.at_capacity {
                    AtCapacity::Skip => continue,
                    AtCapacity::Stop => break,
                }
            }
            let voxel = *fallible::entry(&mut voxel_of, cell)?.or_insert(cells.len());
            if voxel == cells.len() {
                fallible::push(&mut cells, [frame as i32, z, y, x])?;
                fallible::push(&mut stored, vec![])?;
            }
            if stored[voxel].len() < options.max_points {
                fallible::push(&mut stored[voxel], index)?;
            }
        }
    }

    let read = |voxel: usize, point: usize, column: usize| frames[cells[voxel][0] as usize][[point, column]];
    let value = |(voxel, place, column): (usize, usize, _)| {
        stored[voxel].get(place).map_or(0.0, |&point| read(voxel, point, column))
    };
    let mean = |(voxel, column): (usize, _)| {
        let sum: f64 = stored[voxel].iter().map(|&point| f64::from(read(voxel, point, column))).sum();
        (sum / stored[voxel].len() as f64) as f32
    };
    Ok(VoxelizeOutput {
        voxels: fallible::array((stored.len(), options.max_points, sizes.columns), value)?,
        coords: fallible::array((cells.len(), 3), |(voxel, axis)| cells[voxel][1 + axis])?,
        counts: fallible::array(stored.len(), |voxel| stored[voxel].len() as i32)?,
        means: fallible::array((stored.len(), sizes.columns), mean)?,
        site_coords: Array2::from(cells),
    })
}

/// `z y x`.
fn cell_of(point: ArrayView1<'_, f32>, options: &VoxelizeOptions, shape: [usize; 3]) -> Option<[i32; 3]> {
    let along = |axis: usize| {
        let cell = ((point[axis] - options.range[axis]) / options.voxel_size[axis]).floor();
        (0.0..shape[2 - axis] as f32).contains(&cell).then_some(cell as i32)
    };
    Some([along(2)?, along(1)?, along(0)?])
}
