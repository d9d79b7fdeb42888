use super::{SoftNmsMethod, SoftNmsOptions, SoftNmsOutput, SoftNmsTensors};
use crate::error::Result;
use crate::primitives::THREADS;
use crate::runtime::{Recording, kernel};
use crate::tensor::{Rows, Tensor};
use crate::wgsl::boxes::soft_nms::pick::Params as PickParams;

/// The loop iterations of one dispatch: tens of milliseconds, after which a new submission starts.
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
    let picks_at_once = STEPS / (count.div_ceil(THREADS) + 2);
    for first_pick in (0..count).step_by(picks_at_once) {
        if first_pick > 0 {
            recording.break_submission();
        }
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
