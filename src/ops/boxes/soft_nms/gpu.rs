use super::{SoftNmsMethod, SoftNmsOptions, SoftNmsOutput, SoftNmsTensors};
use crate::error::Result;
use crate::primitives::{THREADS, sort, sort_runs};
use crate::runtime::{Recording, Work, kernel};
use crate::tensor::{Rows, Tensor};
use crate::wgsl::boxes::soft_nms::job::Params as SoftParams;

/// The loop iterations of one dispatch: tens of milliseconds.
const STEPS: usize = 1 << 15;
/// Those of a round, but for going through the boxes: mostly finding the next group.
const STEPS_IN_ANY_ROUND: usize = 20;

kernel!(BY_GROUP: SoftParams = "boxes/soft_nms/by_group");
kernel!(PICK: SoftParams = "boxes/soft_nms/pick");
kernel!(ORDER: SoftParams = "boxes/soft_nms/order");
kernel!(EMIT: SoftParams = "boxes/soft_nms/emit");

pub fn soft_nms(
    recording: &mut Recording,
    boxes: &Tensor<f32>,
    scores: &Tensor<f32>,
    groups: Option<&Tensor<i32>>,
    rows: Rows,
    options: &SoftNmsOptions,
) -> Result<SoftNmsTensors> {
    let (count, picked) = (rows.capacity, recording.slots(1));
    let keep = recording.output(&[count])?.counted_by(0, Some(picked));
    let kept_scores = recording.output(&[count])?.counted_by(0, Some(picked));
    if count == 0 {
        return Ok(SoftNmsOutput { keep, scores: kept_scores });
    }
    let (boxes, scores) = (boxes.whole("boxes")?, scores.whole("scores")?);
    let side_by_side = if recording.device().adapter().is_software() { 16 } else { 256 };
    let span = if groups.is_some() { count.div_ceil(side_by_side) } else { count };
    let workgroups = count.div_ceil(span);
    let params = SoftParams {
        count: count as u32,
        rows_slot: rows.slot_index(),
        has_groups: groups.is_some().into(),
        is_gaussian: (options.method == SoftNmsMethod::Gaussian).into(),
        iou_threshold: options.iou_threshold,
        sigma: options.sigma,
        min_score: options.min_score,
        offset: options.offset,
        span: span as u32,
        longest_step: 1 << count.ilog2(),
        picked_slot: picked.index(),
        ..Default::default()
    };
    // The scores stand in for absent groups, which the kernel does not read. One group needs no merging.
    let tiles = BY_GROUP.with(params).read("groups", groups.map_or(Ok(scores), |groups| groups.whole("groups"))?);
    let by_group = sort_runs(recording, "boxes", tiles, count, if groups.is_some() { count } else { THREADS })?;

    let (standing, order) = (recording.scratch("boxes", 8 * count)?, recording.scratch("boxes", 4 * count)?);
    let cursors = recording.scratch("boxes", 16 * workgroups)?;
    // A round for each pick, and one that finds a group empty.
    let rounds = count + if groups.is_some() { span } else { 0 };
    let steps_in_round = count.div_ceil(THREADS) + STEPS_IN_ANY_ROUND;
    for first in (0..rounds).step_by(STEPS / steps_in_round) {
        let at_once = (STEPS / steps_in_round).min(rounds - first);
        // A step through the boxes takes an exact IoU.
        recording.spend(at_once, Work::LoneSteps(8 * (count.div_ceil(THREADS) as u64 + 2)));
        let pick = PICK.with(SoftParams { is_first: (first == 0).into(), rounds: at_once as u32, ..params });
        let pick = pick.read("boxes", boxes).read("scores", scores).read("by_group", &by_group);
        pick.write("standing", &standing)
            .write("order", &order)
            .write("cursors", &cursors)
            .run(recording, workgroups)?;
    }

    let sorted = sort(recording, "boxes", ORDER.with(params).read("order", &order), count)?;
    let emit = EMIT.with(params).read("sorted", &sorted).read("standing", &standing).write("keep", keep.whole("keep")?);
    emit.write("kept_scores", kept_scores.whole("scores")?).run(recording, count.div_ceil(THREADS))?;
    Ok(SoftNmsOutput { keep, scores: kept_scores })
}
