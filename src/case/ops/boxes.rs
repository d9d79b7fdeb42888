use std::collections::HashMap;

use ndarray::{CowArray, Ix1, Ix2};

use crate::case::Case;
use crate::case::arguments::{Arguments, Signature, with_rank};
use crate::case::run::{Call, Named, Output, Target, named};
use crate::error::Result;
use crate::{NmsOptions, NmsOutput, cpu};

pub fn nms<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    fn outputs<T: Output>(found: NmsOutput<T>) -> Vec<Named> {
        [named("keep", found.keep)].into_iter().chain(found.owner.map(|owner| named("owner", owner))).collect()
    }

    let options = &["iou_threshold", "offset", "inclusive", "score_threshold", "max_output"];
    let args = Arguments::new(case, &Signature { inputs: &["boxes", "scores", "groups"], options })?;
    let options = NmsOptions::new(args.required("iou_threshold")?);
    let options = args.set(options, "offset", NmsOptions::offset)?;
    let options = args.set(options, "inclusive", NmsOptions::inclusive)?;
    let options = args.set(options, "score_threshold", NmsOptions::score_threshold)?;
    let options = args.set(options, "max_output", NmsOptions::max_output)?;
    let expects_owner = case.expected().any(|(name, _)| name == "owner");
    let options = move |is_timed: bool| options.clone().owner(expects_owner || !is_timed);

    let boxes = args.input::<f32, Ix2>("boxes")?;
    let scores = args.has("scores").then(|| args.input::<f32, Ix1>("scores")).transpose()?;
    let groups = args.has("groups").then(|| group_labels(&args)).transpose()?;
    let Some(device) = target.device() else {
        return Call::on_cpu(move |is_timed| {
            cpu::nms(&boxes, scores.as_deref(), groups.as_deref(), options(is_timed)).map(outputs)
        });
    };
    let boxes = device.upload(&boxes)?;
    let scores = scores.map(|scores| device.upload(&scores)).transpose()?;
    let groups = groups.map(|groups| device.upload(&groups)).transpose()?;
    Call::on(device, move |recording, is_timed| {
        recording.nms(&boxes, scores.as_ref(), groups.as_ref(), options(is_timed)).map(outputs)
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
