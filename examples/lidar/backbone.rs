//! From frames of points, through KITTI's voxel grid and a sparse backbone, to a dense map.

use std::path::Path;

use anyops::ndarray::{Array2, Array4};
use anyops::{ConvOptions, Device, Float, Recording, Sites, SparseArray, SparseTensor, Tensor, VoxelizeOptions, cpu};

use crate::networks::{Layer, Result, Stage};

/// The voxel grid, with one spare layer along z.
pub const SPATIAL_SHAPE: [usize; 3] = [41, 1600, 1408];

pub fn voxel_grid(max_voxels: usize) -> VoxelizeOptions {
    VoxelizeOptions::new([0.05, 0.05, 0.1], [0.0, -40.0, -3.0, 70.4, 40.0, 1.0], 5, max_voxels)
}

/// Reads rows of `columns` little-endian f32, and keeps x, y, z and reflectance. By default a file named `*.pcd.bin` is
/// nuScenes's, with five columns and a reflectance of up to 255, and any other is KITTI's, with four.
pub fn read_points(path: &Path, columns: Option<usize>) -> Result<Array2<f32>> {
    let name = path.display();
    let is_nuscenes = name.to_string().to_lowercase().ends_with(".pcd.bin");
    let columns = columns.unwrap_or(if is_nuscenes { 5 } else { 4 });
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {name}: {error}"))?;
    let (values, rest) = bytes.as_chunks();
    if !rest.is_empty() || !values.len().is_multiple_of(columns) {
        return Err(format!("the {} bytes of {name} are not rows of {columns} f32: see --columns", bytes.len()).into());
    }
    Ok(Array2::from_shape_fn((values.len() / columns, 4), |(row, column)| {
        let value = if column < columns { f32::from_le_bytes(values[row * columns + column]) } else { 0.0 };
        if is_nuscenes && column == 3 { value / 255.0 } else { value }
    }))
}

pub type DeviceStage<T = f32> = Stage<Layer<Tensor<T>, Tensor<f32>>>;

pub fn upload<T: Float>(device: &Device, stages: &[Stage]) -> Result<Vec<DeviceStage<T>>> {
    let mut recording = device.record();
    let mut upload = |layer: &Layer| {
        let (scale, bias) = (device.upload(&layer.scale)?, device.upload(&layer.bias)?);
        Ok(Layer { weight: recording.cast(&device.upload(&layer.weight)?)?, scale, bias, ends_block: layer.ends_block })
    };
    let stages = stages.iter().map(|stage| stage.map(&mut upload)).collect();
    recording.finish()?;
    stages
}

/// Each voxel's feature is the mean of its points.
pub fn record_voxels(
    recording: &mut Recording,
    frames: &[Tensor<f32>],
    grid: &VoxelizeOptions,
) -> Result<SparseTensor<f32>> {
    let voxels = recording.voxelize_batch(frames, grid.clone())?;
    Ok(SparseTensor::new(Sites::new(voxels.site_coords, frames.len(), SPATIAL_SHAPE), voxels.means))
}

pub fn record_stages<T: Float>(
    recording: &mut Recording,
    input: &SparseTensor<T>,
    stages: &[DeviceStage<T>],
) -> Result<SparseTensor<T>> {
    let (mut earlier, mut sparse) = (input.clone(), input.clone());
    for stage in stages {
        let map = recording.site_map(&sparse.sites, stage.kernel.clone())?;
        for layer in &stage.layers {
            let options = ConvOptions::new().scale(&layer.scale).bias(&layer.bias).relu(true);
            let output = match layer.ends_block {
                true => recording.sparse_conv_residual(&sparse, &map, &layer.weight, &earlier.features, options)?,
                false => recording.sparse_conv(&sparse, &map, &layer.weight, options)?,
            };
            earlier = std::mem::replace(&mut sparse, output);
        }
    }
    Ok(sparse)
}

/// From points to the bird's-eye map `[frames, 2 × channels, 200, 176]`, in one submission.
pub fn run<T: Float>(
    device: &Device,
    frames: &[Tensor<f32>],
    grid: &VoxelizeOptions,
    stages: &[DeviceStage<T>],
) -> Result<Tensor<f32>> {
    let mut recording = device.record();
    let voxels = record_voxels(&mut recording, frames, grid)?;
    let input = SparseTensor::new(voxels.sites, recording.cast::<T>(&voxels.features)?);
    let output = record_stages(&mut recording, &input, stages)?;
    let output = SparseTensor::new(output.sites, recording.cast::<f32>(&output.features)?);
    let dense = recording.sparse_to_dense(&output)?;
    let map = recording.reshape(&dense, &without_height(&dense.shape()))?;
    recording.finish()?;
    Ok(map)
}

/// [`run`] in `f32`, by the references.
pub fn run_on_cpu(frames: &[Array2<f32>], grid: &VoxelizeOptions, stages: &[Stage]) -> Result<Array4<f32>> {
    let voxels = cpu::voxelize_batch(&frames.iter().map(|frame| frame.view()).collect::<Vec<_>>(), grid.clone())?;
    let mut sparse = SparseArray::new(Sites::new(voxels.site_coords, frames.len(), SPATIAL_SHAPE), voxels.means);
    let mut earlier = sparse.clone();
    for stage in stages {
        let map = cpu::site_map(&sparse.sites, stage.kernel.clone())?;
        for layer in &stage.layers {
            let options = ConvOptions::new().scale(&layer.scale).bias(&layer.bias).relu(true);
            let output = match layer.ends_block {
                true => cpu::sparse_conv_residual(&sparse, &map, &layer.weight, &earlier.features, options)?,
                false => cpu::sparse_conv(&sparse, &map, &layer.weight, options)?,
            };
            earlier = std::mem::replace(&mut sparse, output);
        }
    }
    let dense = cpu::sparse_to_dense(&sparse)?;
    let shape = without_height(dense.shape());
    Ok(dense.into_shape_with_order(shape)?)
}

/// `[B, C, z, y, x]` as `[B, C × z, y, x]`.
fn without_height(dense: &[usize]) -> [usize; 4] {
    [dense[0], dense[1] * dense[2], dense[3], dense[4]]
}
