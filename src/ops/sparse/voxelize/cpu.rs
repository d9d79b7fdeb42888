use std::collections::HashMap;

use ndarray::{Array2, ArrayRef2, ArrayView1, s};

use super::{AtCapacity, VoxelizeOptions, VoxelizeOutput, check};
use crate::error::Result;
use crate::fallible;

/// The reference for [`Device::voxelize`](crate::Device::voxelize), with the same arguments and errors.
pub fn voxelize(points: &ArrayRef2<f32>, options: impl Into<VoxelizeOptions>) -> Result<VoxelizeOutput> {
    let options = options.into();
    let sizes = check(points.shape(), &options)?;

    let mut cells = vec![];
    let mut stored: Vec<Vec<usize>> = vec![];
    let mut voxel_of = HashMap::new();
    for (index, point) in points.outer_iter().enumerate() {
        let Some(cell) = cell_of(point, &options, sizes.spatial_shape) else { continue };
        if !voxel_of.contains_key(&cell) && cells.len() == options.max_voxels {
            match options.at_capacity {
                AtCapacity::Skip => continue,
                AtCapacity::Stop => break,
            }
        }
        let voxel = *fallible::entry(&mut voxel_of, cell)?.or_insert(cells.len());
        if voxel == cells.len() {
            fallible::push(&mut cells, cell)?;
            fallible::push(&mut stored, vec![])?;
        }
        if stored[voxel].len() < options.max_points {
            fallible::push(&mut stored[voxel], index)?;
        }
    }

    let value = |(voxel, place, column): (usize, usize, _)| {
        stored[voxel].get(place).map_or(0.0, |&point| points[[point, column]])
    };
    let mean = |(voxel, column): (usize, _)| {
        let sum: f64 = stored[voxel].iter().map(|&point| f64::from(points[[point, column]])).sum();
        (sum / stored[voxel].len() as f64) as f32
    };
    let site_coords = Array2::from(cells);
    Ok(VoxelizeOutput {
        voxels: fallible::array((stored.len(), options.max_points, sizes.columns), value)?,
        coords: fallible::copy(&site_coords.slice(s![.., 1..]))?,
        site_coords,
        counts: fallible::array(stored.len(), |voxel| stored[voxel].len() as i32)?,
        means: fallible::array((stored.len(), sizes.columns), mean)?,
    })
}

/// A batch index of 0, then `z y x`.
fn cell_of(point: ArrayView1<'_, f32>, options: &VoxelizeOptions, shape: [usize; 3]) -> Option<[i32; 4]> {
    let along = |axis: usize| {
        let cell = ((point[axis] - options.range[axis]) / options.voxel_size[axis]).floor();
        (0.0..shape[2 - axis] as f32).contains(&cell).then_some(cell as i32)
    };
    Some([0, along(2)?, along(1)?, along(0)?])
}
