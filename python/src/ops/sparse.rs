use anyops::ndarray::{Ix2, IxDyn};
use anyops::{AtCapacity, ConvKind, ConvOptions, Duplicates, PairsOptions, VoxelizeOptions};
use pyo3::PyResult;

use super::arguments::Grid;
use super::{Float, Options, Outputs, Step, call, outputs};
use crate::value::Value;

pub fn voxelize(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let given = &step.options;
    let (voxel_size, range) = (given.get("voxel_size")?, given.get("range")?);
    let options = VoxelizeOptions::new(voxel_size, range, given.get("max_points")?, given.get("max_voxels")?)
        .at_capacity(given.choice("at_capacity", &[("skip", AtCapacity::Skip), ("stop", AtCapacity::Stop)])?);
    call!(step, |inputs| voxelize(&inputs.get::<f32, Ix2>("points")?, options) => |found| {
        outputs!["voxels": found.voxels, "coords": found.coords, "counts": found.counts, "means": found.means]
    })
}

pub fn indice_pairs(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let grid = grid(&step.options)?;
    let options = kernel(&step.options)?.duplicates(grid.duplicates);
    call!(step, |inputs| indice_pairs(&inputs.get::<i32, Ix2>("coords")?, grid.batch_size, &grid.spatial_shape, options)
        => |found| outputs!["out_coords": found.out_coords, "pair_counts": found.pair_counts, "pairs": found.pairs])
}

pub fn site_map(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let (grid, options) = (grid(&step.options)?, kernel(&step.options)?);
    call!(step, |inputs| site_map(&inputs.sites(&grid)?, options) => |map| {
        let sites = map.output_sites().clone();
        outputs!["out_coords": sites.coords().clone(), "out_sites": Value::opaque(sites), "map": Value::opaque(map)]
    })
}

fn grid(given: &Options<'_>) -> PyResult<Grid> {
    let duplicates = given.choice("duplicates", &[("error", Duplicates::Error), ("first", Duplicates::First)])?;
    Ok(Grid { batch_size: given.get("batch_size")?, spatial_shape: given.get("spatial_shape")?, duplicates })
}

fn kernel(given: &Options<'_>) -> PyResult<PairsOptions> {
    use ConvKind::{Regular, Submanifold, Transposed};
    let kinds = [("submanifold", Submanifold), ("regular", Regular), ("transposed", Transposed)];
    let sizes = |name| given.get::<Vec<usize>>(name);
    Ok(PairsOptions::new(given.choice("kind", &kinds)?, sizes("kernel_size")?)
        .stride(sizes("stride")?)
        .padding(sizes("padding")?)
        .dilation(sizes("dilation")?)
        .output_padding(sizes("output_padding")?))
}

pub fn conv<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let (inverse, relu) = (step.options.is_set("inverse")?, step.options.is_set("relu")?);
    call!(step, |inputs| sparse_conv(
        &inputs.features_on::<T>(inputs.map(inverse)?.input_sites())?,
        &inputs.map(inverse)?,
        &inputs.get::<T, IxDyn>("weight")?,
        ConvOptions::new().scale(&inputs.per_channel("scale")?).bias(&inputs.per_channel("bias")?).relu(relu)
    ) => |output| outputs!["output": output.features])
}

pub fn conv_backward<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let inverse = step.options.is_set("inverse")?;
    call!(step, |inputs| sparse_conv_backward(
        &inputs.get::<T, Ix2>("grad_output")?,
        &inputs.features_on::<T>(inputs.map(inverse)?.input_sites())?,
        &inputs.map(inverse)?,
        &inputs.get::<T, IxDyn>("weight")?
    ) => |found| outputs!["grad_features": found.features, "grad_weight": found.weight, "grad_bias": found.bias])
}

pub fn max_pool<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    call!(step, |inputs| sparse_max_pool(&inputs.features_on::<T>(inputs.map(false)?.input_sites())?, &inputs.map(false)?)
        => |output| outputs!["output": output.features])
}

pub fn max_pool_backward<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    call!(step, |inputs| sparse_max_pool_backward(
        &inputs.get::<T, Ix2>("grad_output")?,
        &inputs.features_on::<T>(inputs.map(false)?.input_sites())?,
        &inputs.map(false)?
    ) => |gradient| outputs!["grad_features": gradient])
}

pub fn to_dense<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let grid = grid(&step.options)?;
    call!(step, |inputs| sparse_to_dense(&inputs.features_on::<T>(&inputs.sites(&grid)?)?)
        => |dense| outputs!["output": dense])
}

pub fn to_dense_backward<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let grid = grid(&step.options)?;
    call!(step, |inputs| sparse_to_dense_backward(&inputs.get::<T, IxDyn>("grad_output")?, &inputs.sites(&grid)?)
        => |gradient| outputs!["grad_features": gradient])
}

pub fn from_dense<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    call!(step, |inputs| dense_to_sparse(&inputs.get::<T, IxDyn>("dense")?)
        => |found| outputs!["out_coords": found.sites.coords().clone(), "output": found.features])
}
