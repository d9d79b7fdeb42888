use std::collections::HashMap;

use half::f16;
use ndarray::{CowArray, Ix1, Ix2, IxDyn};

use crate::case::Case;
use crate::case::arguments::{Arguments, Signature, with_rank};
use crate::case::run::{Call, Named, Output, Target, named};
use crate::error::Result;
use crate::{
    Element, IouOptions, NmsOptions, NmsOutput, Recording, RotatedIouOptions, SoftNmsMethod, SoftNmsOptions,
    SoftNmsOutput, cpu,
};

pub fn nms<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    suppress(case, target, false)
}

pub fn nms_rotated<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    suppress(case, target, true)
}

fn suppress<'a>(case: &'a Case, target: Target<'_>, is_rotated: bool) -> Result<Call<'a>> {
    fn outputs<T: Output>(found: NmsOutput<T>) -> Vec<Named> {
        [named("keep", found.keep)].into_iter().chain(found.owner.map(|owner| named("owner", owner))).collect()
    }

    let options = &[
        "iou_threshold",
        "offset",
        "inclusive",
        "score_threshold",
        "max_candidates_per_group",
        "max_output_per_group",
        "max_output",
    ];
    let args = Arguments::new(case, &Signature { inputs: &["boxes", "scores", "groups"], options })?;
    let options = NmsOptions::new(args.required("iou_threshold")?);
    let options = args.set(options, "offset", NmsOptions::offset)?;
    let options = args.set(options, "inclusive", NmsOptions::inclusive)?;
    let options = args.set(options, "score_threshold", NmsOptions::score_threshold)?;
    let options = args.set(options, "max_candidates_per_group", NmsOptions::max_candidates_per_group)?;
    let options = args.set(options, "max_output_per_group", NmsOptions::max_output_per_group)?;
    let options = args.set(options, "max_output", NmsOptions::max_output)?;
    let expects_owner = case.expected().any(|(name, _)| name == "owner");
    let options = move |is_timed: bool| options.clone().owner(expects_owner || !is_timed);

    let boxes = args.input::<f32, Ix2>("boxes")?;
    let scores = args.has("scores").then(|| args.input::<f32, Ix1>("scores")).transpose()?;
    let groups = args.has("groups").then(|| group_labels(&args)).transpose()?;
    let Some(device) = target.device() else {
        let op = if is_rotated { cpu::nms_rotated } else { cpu::nms };
        return Call::on_cpu(move |is_timed| {
            op(&boxes, scores.as_deref(), groups.as_deref(), options(is_timed)).map(outputs)
        });
    };
    let boxes = device.upload(&boxes)?;
    let scores = scores.map(|scores| device.upload(&scores)).transpose()?;
    let groups = groups.map(|groups| device.upload(&groups)).transpose()?;
    let op = if is_rotated { Recording::nms_rotated } else { Recording::nms };
    Call::on(device, move |recording, is_timed| {
        op(recording, &boxes, scores.as_ref(), groups.as_ref(), options(is_timed)).map(outputs)
    })
}

/// Groups are only compared for equality, so labels that need 64 bits can be numbered afresh.
fn group_labels<'a>(args: &Arguments<'a>) -> Result<CowArray<'a, i32, Ix1>> {
    args.integers("groups").or_else(|error| {
        let labels = with_rank::<_, Ix1>("groups", args.value("groups")?.view_i64().ok_or(error)?)?;
        let numbers: HashMap<i64, i32> = labels.iter().copied().zip(0..).collect();
        Ok(labels.map(|label| numbers[label]).into())
    })
}

pub fn soft_nms<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    fn outputs(found: SoftNmsOutput<impl Output, impl Output>) -> Vec<Named> {
        vec![named("keep", found.keep), named("scores", found.scores)]
    }

    let options = &["method", "iou_threshold", "sigma", "min_score", "offset"];
    let args = Arguments::new(case, &Signature { inputs: &["boxes", "scores"], options })?;
    let method = args.choice("method", &[("linear", SoftNmsMethod::Linear), ("gaussian", SoftNmsMethod::Gaussian)])?;
    let options =
        args.set(SoftNmsOptions::new(method.unwrap_or_default()), "iou_threshold", SoftNmsOptions::iou_threshold)?;
    let options = args.set(options, "sigma", SoftNmsOptions::sigma)?;
    let options = args.set(options, "min_score", SoftNmsOptions::min_score)?;
    let options = args.set(options, "offset", SoftNmsOptions::offset)?;
    let (boxes, scores) = (args.input::<f32, Ix2>("boxes")?, args.input::<f32, Ix1>("scores")?);
    let Some(device) = target.device() else {
        return Call::on_cpu(move |_| cpu::soft_nms(&boxes, &scores, options.clone()).map(outputs));
    };
    let (boxes, scores) = (device.upload(&boxes)?, device.upload(&scores)?);
    Call::on(device, move |recording, _| recording.soft_nms(&boxes, &scores, options.clone()).map(outputs))
}

/// The call of an op that has one output. Its arrays come first; `extra` is the rest of its arguments.
macro_rules! call {
    ($target:expr, $output:literal = $op:ident($($array:ident),+ $(; $extra:expr)?)) => {{
        let Some(device) = $target.device() else {
            return Call::on_cpu(move |_| Ok(vec![named($output, cpu::$op($(&$array),+ $(, $extra)?)?)]));
        };
        $(let $array = device.upload(&$array)?;)+
        Call::on(device, move |recording, _| Ok(vec![named($output, recording.$op($(&$array),+ $(, $extra)?)?)]))
    }};
}

pub fn box_iou<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    let args = Arguments::new(case, &Signature { inputs: &["a", "b"], options: &["offset"] })?;
    let options = args.set(IouOptions::new(), "offset", IouOptions::offset)?;
    let (a, b) = (args.input::<f32, Ix2>("a")?, args.input::<f32, Ix2>("b")?);
    call!(target, "iou" = box_iou(a, b; options.clone()))
}

pub fn box_iou_rotated<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    let args = Arguments::new(case, &Signature { inputs: &["a", "b"], options: &["common_area"] })?;
    let options = args.set(RotatedIouOptions::new(), "common_area", RotatedIouOptions::common_area)?;
    let (a, b) = (args.input::<f32, Ix2>("a")?, args.input::<f32, Ix2>("b")?);
    call!(target, "iou" = box_iou_rotated(a, b; options.clone()))
}

pub fn boxes_from_centres<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    let boxes = Arguments::new(case, &Signature { inputs: &["boxes"], options: &[] })?.input::<f32, Ix2>("boxes")?;
    call!(target, "boxes" = boxes_from_centres(boxes))
}

pub fn boxes_to_rois<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    let args = Arguments::new(case, &Signature { inputs: &["boxes", "images"], options: &[] })?;
    let boxes = args.input::<f32, Ix2>("boxes")?;
    let images = args.has("images").then(|| args.integers::<Ix1>("images")).transpose()?;
    let Some(device) = target.device() else {
        return Call::on_cpu(move |_| Ok(vec![named("rois", cpu::boxes_to_rois(&boxes, images.as_deref())?)]));
    };
    let (boxes, images) = (device.upload(&boxes)?, images.map(|images| device.upload(&images)).transpose()?);
    Call::on(device, move |recording, _| Ok(vec![named("rois", recording.boxes_to_rois(&boxes, images.as_ref())?)]))
}

pub fn gather_rows<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    fn of<'a, T: Element>(
        source: CowArray<'a, T, IxDyn>,
        rows: CowArray<'a, i32, Ix1>,
        target: Target<'_>,
    ) -> Result<Call<'a>> {
        call!(target, "output" = gather_rows(source, rows))
    }

    let args = Arguments::new(case, &Signature { inputs: &["source", "rows"], options: &[] })?;
    let (source, rows) = (args.value("source")?, args.integers("rows")?);
    match (source.view::<f32>(), source.view::<f16>()) {
        (Some(source), _) => of(source.into(), rows, target),
        (_, Some(source)) => of(source.into(), rows, target),
        _ => of(args.integers("source")?, rows, target),
    }
}
