use half::f16;
use ndarray::{ArrayView4, Ix2, Ix4};

use crate::case::Case;
use crate::case::arguments::{Arguments, Signature};
use crate::case::run::{Call, Named, Output, Target, named};
use crate::element::Float;
use crate::error::{Result, invalid};
use crate::{
    CropDialect, CropOptions, MultiScaleOptions, RoiAlignOptions, RoiAlignRotatedOptions, RoiPoolOptions, cpu,
};

const INPUTS: &[&str] = &["features", "rois", "grad_output"];

#[derive(Clone)]
enum Op {
    Mean(RoiAlignOptions),
    Max(RoiAlignOptions),
    Rotated(RoiAlignRotatedOptions),
    Pool(RoiPoolOptions),
    Crop(CropOptions),
    Pyramid(MultiScaleOptions),
}

pub fn roi_align<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    let options = &["output_size", "spatial_scale", "sampling_ratio", "aligned", "mode"];
    let args = Arguments::new(case, &Signature { inputs: INPUTS, options })?;
    let options = RoiAlignOptions::new(args.required("output_size")?);
    let options = args.set(options, "spatial_scale", RoiAlignOptions::spatial_scale)?;
    let options = args.set(options, "sampling_ratio", RoiAlignOptions::sampling_ratio)?;
    let options = args.set(options, "aligned", RoiAlignOptions::aligned)?;
    let is_max = args.choice("mode", &[("avg", false), ("max", true)])? == Some(true);
    prepare(&args, if is_max { Op::Max(options) } else { Op::Mean(options) }, target)
}

pub fn multi_scale_roi_align<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    let options = &["output_size", "spatial_scales", "sampling_ratio", "aligned", "canonical_size", "canonical_level"];
    let args = Arguments::new(case, &Signature { inputs: &["features.N", "rois", "grad_output"], options })?;
    let options = MultiScaleOptions::new(args.required("output_size")?, args.required::<Vec<_>>("spatial_scales")?);
    let options = args.set(options, "sampling_ratio", MultiScaleOptions::sampling_ratio)?;
    let options = args.set(options, "aligned", MultiScaleOptions::aligned)?;
    let options = args.set(options, "canonical_size", MultiScaleOptions::canonical_size)?;
    prepare(&args, Op::Pyramid(args.set(options, "canonical_level", MultiScaleOptions::canonical_level)?), target)
}

pub fn roi_align_rotated<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    let options = &["output_size", "spatial_scale", "sampling_ratio", "aligned"];
    let args = Arguments::new(case, &Signature { inputs: INPUTS, options })?;
    let options = RoiAlignRotatedOptions::new(args.required("output_size")?);
    let options = args.set(options, "spatial_scale", RoiAlignRotatedOptions::spatial_scale)?;
    let options = args.set(options, "sampling_ratio", RoiAlignRotatedOptions::sampling_ratio)?;
    prepare(&args, Op::Rotated(args.set(options, "aligned", RoiAlignRotatedOptions::aligned)?), target)
}

pub fn roi_pool<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    let args = Arguments::new(case, &Signature { inputs: INPUTS, options: &["output_size", "spatial_scale"] })?;
    let options = RoiPoolOptions::new(args.required("output_size")?);
    prepare(&args, Op::Pool(args.set(options, "spatial_scale", RoiPoolOptions::spatial_scale)?), target)
}

pub fn crop_and_resize<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    let args =
        Arguments::new(case, &Signature { inputs: INPUTS, options: &["output_size", "spatial_scale", "dialect"] })?;
    let dialects =
        [("neural_motifs", CropDialect::NeuralMotifs), ("faster_rcnn_pytorch", CropDialect::FasterRcnnPytorch)];
    let missing = || invalid!("crop_and_resize needs the option dialect: neural_motifs or faster_rcnn_pytorch");
    let options =
        CropOptions::new(args.required("output_size")?, args.choice("dialect", &dialects)?.ok_or_else(missing)?);
    prepare(&args, Op::Crop(args.set(options, "spatial_scale", CropOptions::spatial_scale)?), target)
}

fn prepare<'a>(args: &Arguments<'a>, op: Op, target: Target<'_>) -> Result<Call<'a>> {
    if args.is_f16("features") || args.is_f16("features.0") {
        of_type::<f16>(args, op, target)
    } else {
        of_type::<f32>(args, op, target)
    }
}

/// Runs an op, and with a gradient its backward pass, through `$at`: a path to the `cpu` functions or to a recording's.
macro_rules! both_passes {
    ($op:expr, $features:expr, $shapes:expr, $rois:expr, $gradient:expr, $($at:tt)+) => {{
        let (features, shapes, rois, gradient) = (&$features, &$shapes, &$rois, $gradient.as_ref());
        let (map, shape) = (&features[0], shapes[0]);
        let output = match $op.clone() {
            Op::Mean(options) => $($at)+ roi_align(map, rois, options),
            Op::Max(options) => $($at)+ roi_align_max(map, rois, options),
            Op::Rotated(options) => $($at)+ roi_align_rotated(map, rois, options),
            Op::Pool(options) => $($at)+ roi_pool(map, rois, options),
            Op::Crop(options) => $($at)+ crop_and_resize(map, rois, options),
            Op::Pyramid(options) => $($at)+ multi_scale_roi_align(features, rois, options),
        }?;
        let gradients = match ($op.clone(), gradient) {
            (_, None) => vec![],
            (Op::Mean(options), Some(grad)) => vec![$($at)+ roi_align_backward(grad, shape, rois, options)?],
            (Op::Max(options), Some(grad)) => vec![$($at)+ roi_align_max_backward(grad, map, rois, options)?],
            (Op::Rotated(options), Some(grad)) => vec![$($at)+ roi_align_rotated_backward(grad, shape, rois, options)?],
            (Op::Pool(options), Some(grad)) => vec![$($at)+ roi_pool_backward(grad, map, rois, options)?],
            (Op::Crop(options), Some(grad)) => vec![$($at)+ crop_and_resize_backward(grad, shape, rois, options)?],
            (Op::Pyramid(options), Some(grad)) => $($at)+ multi_scale_roi_align_backward(grad, shapes, rois, options)?,
        };
        Ok(outputs(&$op, output, gradients))
    }};
}

fn of_type<'a, T: Float>(args: &Arguments<'a>, op: Op, target: Target<'_>) -> Result<Call<'a>> {
    let features: Vec<ArrayView4<'a, T>> = match op {
        Op::Pyramid(_) => args.inputs("features")?,
        _ => vec![args.input("features")?],
    };
    let shapes: Vec<[usize; 4]> = features.iter().map(|level| level.dim().into()).collect();
    let rois = args.input::<f32, Ix2>("rois")?;
    let gradient = args.has("grad_output").then(|| args.input::<T, Ix4>("grad_output")).transpose()?;
    let Some(device) = target.device() else {
        return Call::on_cpu(move |_| both_passes!(op, features, shapes, rois, gradient, cpu::));
    };
    let features = features.iter().map(|level| target.upload_maps(device, level)).collect::<Result<Vec<_>>>()?;
    let (rois, gradient) = (device.upload(&rois)?, gradient.map(|gradient| device.upload(&gradient)).transpose()?);
    Call::on(device, move |recording, _| both_passes!(op, features, shapes, rois, gradient, recording.))
}

fn outputs<O: Output>(op: &Op, output: O, gradients: Vec<O>) -> Vec<Named> {
    let name =
        |level| if matches!(op, Op::Pyramid(_)) { format!("grad_features.{level}") } else { "grad_features".into() };
    let gradients = gradients.into_iter().enumerate().map(|(level, gradient)| named(name(level), gradient));
    [named("output", output)].into_iter().chain(gradients).collect()
}
