use anyops::ndarray::{Ix1, Ix2};
use anyops::{IouOptions, NmsOptions, NmsOutput, RotatedIouOptions, SoftNmsMethod, SoftNmsOptions};
use pyo3::PyResult;

use super::{Options, Outputs, Step, call, outputs};
use crate::value::Value;

macro_rules! suppress {
    ($step:expr, $op:ident) => {{
        let options = nms_options(&$step.options)?;
        call!($step, |inputs| $op(
            &inputs.get::<f32, Ix2>("boxes")?,
            inputs.optional::<f32, Ix1>("scores")?.as_deref(),
            inputs.optional::<i32, Ix1>("groups")?.as_deref(),
            options
        ) => nms_outputs)
    }};
}

pub fn nms(step: &Step<'_, '_>) -> PyResult<Outputs> {
    suppress!(step, nms)
}

pub fn nms_rotated(step: &Step<'_, '_>) -> PyResult<Outputs> {
    suppress!(step, nms_rotated)
}

fn nms_options(given: &Options<'_>) -> PyResult<NmsOptions> {
    let options = NmsOptions::new(given.get("iou_threshold")?).inclusive(given.get("inclusive")?);
    let options = given.set(options.owner(given.is_set("owner")?), "offset", NmsOptions::offset)?;
    let options = given.set(options, "score_threshold", NmsOptions::score_threshold)?;
    let options = given.set(options, "max_candidates_per_group", NmsOptions::max_candidates_per_group)?;
    let options = given.set(options, "max_output_per_group", NmsOptions::max_output_per_group)?;
    given.set(options, "max_output", NmsOptions::max_output)
}

fn nms_outputs(found: NmsOutput<impl Into<Value>>) -> Outputs {
    let mut outputs = outputs!["keep": found.keep.into()];
    outputs.extend(found.owner.map(|owner| ("owner".into(), owner.into())));
    outputs
}

pub fn soft_nms(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let (given, methods) = (&step.options, [("linear", SoftNmsMethod::Linear), ("gaussian", SoftNmsMethod::Gaussian)]);
    let options = SoftNmsOptions::new(given.choice("method", &methods)?)
        .iou_threshold(given.get("iou_threshold")?)
        .sigma(given.get("sigma")?)
        .min_score(given.get("min_score")?)
        .offset(given.get("offset")?);
    call!(step, |inputs| soft_nms(&inputs.get::<f32, Ix2>("boxes")?, &inputs.get::<f32, Ix1>("scores")?, options)
        => |found| outputs!["keep": found.keep, "scores": found.scores])
}

pub fn iou(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let options = IouOptions::new().offset(step.options.get("offset")?);
    call!(step, |inputs| box_iou(&inputs.get::<f32, Ix2>("a")?, &inputs.get::<f32, Ix2>("b")?, options)
        => |iou| outputs!["iou": iou])
}

pub fn iou_rotated(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let options = RotatedIouOptions::new().common_area(step.options.get("common_area")?);
    call!(step, |inputs| box_iou_rotated(&inputs.get::<f32, Ix2>("a")?, &inputs.get::<f32, Ix2>("b")?, options)
        => |iou| outputs!["iou": iou])
}
