use super::{SoftNmsMethod, SoftNmsOptions, SoftNmsOutput, SoftNmsTensors};
use crate::error::Result;
use crate::primitives::THREADS;
use crate::runtime::{Recording, Work, kernel};
use crate::tensor::{Rows, Tensor};
use crate::wgsl::boxes::soft_nms::pick::Params as PickParams;

/// The loop iterations of one dispatch: tens of milliseconds.
const STEPS: usize = 1 << 15;

kernel!(PICK: PickParams = "boxes/soft_nms/pick");

pub fn soft_nms(
    recording: &mut Recording,
    boxes: &Tensor<f32>,
    scores: &Tensor<f32>,
    rows: Rows,
    options: &SoftNmsOptions,
) -> Result<SoftNmsTensors> {
    let (count, picked) = (rows.capacity, recording.slots(1));
    let keep = recording.output(&[count])?.counted_by(0, Some(picked));
    let kept_scores = recording.output(&[count])?.counted_by(0, Some(picked));
    let standing = recording.scratch("boxes", 8 * count)?;
    let steps_in_pick = count.div_ceil(THREADS) + 2;
    let picks_at_once = STEPS / steps_in_pick;
    for first_pick in (0..count).step_by(picks_at_once) {
        // A step takes an exact IoU.
        recording.spend(picks_at_once.min(count - first_pick), Work::LoneSteps(8 * steps_in_pick as u64));
        let params = PickParams {
            count: count as u32,
            rows_slot: rows.slot_index(),
            is_gaussian: (options.method == SoftNmsMethod::Gaussian).into(),
            iou_threshold: options.iou_threshold,
            sigma: options.sigma,
            min_score: options.min_score,
            offset: options.offset,
            first_pick: first_pick as u32,
            end_pick: count.min(first_pick + picks_at_once) as u32,
            picked_slot: picked.index(),
        };
        let pick = PICK
            .with(params)
            .read("boxes", boxes.whole("boxes")?)
            .read("scores", scores.whole("scores")?)
            .write("standing", &standing);
        pick.write("keep", keep.whole("keep")?).write("kept_scores", kept_scores.whole("scores")?).run(recording, 1)?;
    }
    Ok(SoftNmsOutput { keep, scores: kept_scores })
}
