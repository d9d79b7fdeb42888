use anyops::ndarray::{Ix2, Ix4};
use anyops::{CropDialect, CropOptions, MultiScaleOptions, RoiAlignOptions, RoiAlignRotatedOptions, RoiPoolOptions};
use pyo3::PyResult;

use super::{Float, Options, Outputs, Step, call, numbered, outputs};

macro_rules! forward {
    ($step:expr, $op:ident, $options:expr) => {{
        let options = $options;
        call!($step, |inputs| $op(&inputs.get::<T, Ix4>("features")?, &inputs.get::<f32, Ix2>("rois")?, options)
            => |output| outputs!["output": output])
    }};
}

/// A backward pass that takes the features, or only their shape.
macro_rules! backward {
    ($step:expr, $op:ident, features, $options:expr) => {
        backward!($step, $op, |inputs| &inputs.get::<T, Ix4>("features")?, $options)
    };
    ($step:expr, $op:ident, shape, $options:expr) => {{
        let [shape]: [[usize; 4]; 1] = $step.options.get("shapes")?;
        backward!($step, $op, |inputs| shape, $options)
    }};
    ($step:expr, $op:ident, |$inputs:ident| $features:expr, $options:expr) => {{
        let options = $options;
        call!($step, |$inputs|
            $op(&$inputs.get::<T, Ix4>("grad_output")?, $features, &$inputs.get::<f32, Ix2>("rois")?, options)
            => |gradient| outputs!["grad_features": gradient])
    }};
}

pub fn align<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    match align_options(&step.options)? {
        (options, Mode::Mean) => forward!(step, roi_align, options),
        (options, Mode::Max) => forward!(step, roi_align_max, options),
    }
}

pub fn align_backward<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    match align_options(&step.options)? {
        (options, Mode::Mean) => backward!(step, roi_align_backward, shape, options),
        (options, Mode::Max) => backward!(step, roi_align_max_backward, features, options),
    }
}

#[derive(Clone, Copy)]
enum Mode {
    Mean,
    Max,
}

fn align_options(given: &Options<'_>) -> PyResult<(RoiAlignOptions, Mode)> {
    let options = RoiAlignOptions::new(given.get("output_size")?)
        .spatial_scale(given.get("spatial_scale")?)
        .sampling_ratio(given.get("sampling_ratio")?)
        .aligned(given.get("aligned")?);
    Ok((options, given.choice("mode", &[("avg", Mode::Mean), ("max", Mode::Max)])?))
}

pub fn multi_scale<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let options = multi_scale_options(&step.options)?;
    call!(step, |inputs|
        multi_scale_roi_align(&inputs.list::<T, Ix4>("features")?, &inputs.get::<f32, Ix2>("rois")?, options)
        => |output| outputs!["output": output])
}

pub fn multi_scale_backward<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let (shapes, options): (Vec<[usize; 4]>, _) = (step.options.get("shapes")?, multi_scale_options(&step.options)?);
    call!(step, |inputs| multi_scale_roi_align_backward(
        &inputs.get::<T, Ix4>("grad_output")?, &shapes, &inputs.get::<f32, Ix2>("rois")?, options
    ) => |gradients| numbered("grad_features", gradients))
}

fn multi_scale_options(given: &Options<'_>) -> PyResult<MultiScaleOptions> {
    Ok(MultiScaleOptions::new(given.get("output_size")?, given.get::<Vec<f32>>("spatial_scales")?)
        .sampling_ratio(given.get("sampling_ratio")?)
        .aligned(given.get("aligned")?)
        .canonical_size(given.get("canonical_size")?)
        .canonical_level(given.get("canonical_level")?))
}

pub fn rotated<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    forward!(step, roi_align_rotated, rotated_options(&step.options)?)
}

pub fn rotated_backward<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    backward!(step, roi_align_rotated_backward, shape, rotated_options(&step.options)?)
}

fn rotated_options(given: &Options<'_>) -> PyResult<RoiAlignRotatedOptions> {
    Ok(RoiAlignRotatedOptions::new(given.get("output_size")?)
        .spatial_scale(given.get("spatial_scale")?)
        .sampling_ratio(given.get("sampling_ratio")?)
        .aligned(given.get("aligned")?))
}

pub fn pool<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    forward!(step, roi_pool, pool_options(&step.options)?)
}

pub fn pool_backward<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    backward!(step, roi_pool_backward, features, pool_options(&step.options)?)
}

fn pool_options(given: &Options<'_>) -> PyResult<RoiPoolOptions> {
    Ok(RoiPoolOptions::new(given.get("output_size")?).spatial_scale(given.get("spatial_scale")?))
}

pub fn crop<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    forward!(step, crop_and_resize, crop_options(&step.options)?)
}

pub fn crop_backward<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    backward!(step, crop_and_resize_backward, shape, crop_options(&step.options)?)
}

fn crop_options(given: &Options<'_>) -> PyResult<CropOptions> {
    let dialects =
        [("neural_motifs", CropDialect::NeuralMotifs), ("faster_rcnn_pytorch", CropDialect::FasterRcnnPytorch)];
    Ok(CropOptions::new(given.get("output_size")?, given.choice("dialect", &dialects)?)
        .spatial_scale(given.get("spatial_scale")?))
}
