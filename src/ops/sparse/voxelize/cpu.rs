use std::collections::HashMap;

use ndarray::{Array2, Array3, ArrayRef2, ArrayView1, s};

use super::{AtCapacity, VoxelizeOptions, VoxelizeOutput, check};
use crate::error::Result;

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
        let voxel = *voxel_of.entry(cell).or_insert_with(|| {
            cells.push(cell);
            stored.push(vec![]);
            cells.len() - 1
        });
        if stored[voxel].len() < options.max_points {
            stored[voxel].push(index);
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
        voxels: Array3::from_shape_fn((stored.len(), options.max_points, sizes.columns), value),
        coords: site_coords.slice(s![.., 1..]).to_owned(),
        site_coords,
        counts: stored.iter().map(|points| points.len() as i32).collect(),
        means: Array2::from_shape_fn((stored.len(), sizes.columns), mean),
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
