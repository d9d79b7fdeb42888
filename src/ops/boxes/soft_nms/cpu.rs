use ndarray::{ArrayRef1, ArrayRef2};

use super::{SoftNmsMethod, SoftNmsOptions, SoftNmsOutput, check};
use crate::error::Result;
use crate::ops::boxes::better_first;
use crate::ops::boxes::iou::cpu::iou_or_zero;
use crate::ops::finite_values;
use crate::{fallible, interrupt};

/// The reference for [`Device::soft_nms`](crate::Device::soft_nms), with the same arguments and errors.
pub fn soft_nms(
    boxes: &ArrayRef2<f32>,
    scores: &ArrayRef1<f32>,
    options: impl Into<SoftNmsOptions>,
) -> Result<SoftNmsOutput> {
    soften(boxes, scores, None, options.into())
}

/// The reference for [`Device::soft_nms_by_group`](crate::Device::soft_nms_by_group), with the same arguments and
/// errors.
pub fn soft_nms_by_group(
    boxes: &ArrayRef2<f32>,
    scores: &ArrayRef1<f32>,
    groups: &ArrayRef1<i32>,
    options: impl Into<SoftNmsOptions>,
) -> Result<SoftNmsOutput> {
    soften(boxes, scores, Some(groups), options.into())
}

pub(super) fn soften(
    boxes: &ArrayRef2<f32>,
    scores: &ArrayRef1<f32>,
    groups: Option<&ArrayRef1<i32>>,
    options: SoftNmsOptions,
) -> Result<SoftNmsOutput> {
    check(boxes.shape(), Some(scores.shape()), groups.map(|groups| groups.shape()), &options)?;
    let boxes = fallible::collect(boxes.outer_iter().map(|row| finite_values(&row)))?;
    let group_of = |row: usize| groups.map(|groups| groups[row]);
    let (mut scored, mut picks) = (fallible::collect(scores.iter().copied().enumerate())?, vec![]);
    scored.sort_unstable_by_key(|&(row, _)| (group_of(row), row));
    for group in scored.chunk_by(|a, b| group_of(a.0) == group_of(b.0)) {
        pick_among(fallible::collect(group.iter().copied())?, &boxes, &options, &mut picks)?;
    }
    if groups.is_some() {
        picks.sort_unstable_by(|a, b| better_first(a.1, b.1).then(a.0.cmp(&b.0)));
    }
    Ok(SoftNmsOutput {
        keep: fallible::array(picks.len(), |pick| picks[pick].0 as i32)?,
        scores: fallible::array(picks.len(), |pick| picks[pick].1)?,
    })
}

/// Both lists hold rows with their scores.
fn pick_among(
    mut remaining: Vec<(usize, f32)>,
    boxes: &[Option<[f32; 4]>],
    options: &SoftNmsOptions,
    picks: &mut Vec<(usize, f32)>,
) -> Result<()> {
    while let Some(best) = (0..remaining.len()).min_by(|&a, &b| better_first(remaining[a].1, remaining[b].1)) {
        interrupt::check()?;
        let (pick, score) = remaining.remove(best);
        fallible::push(picks, (pick, score))?;
        remaining.retain_mut(|(row, score)| {
            let iou = iou_or_zero(boxes[pick], boxes[*row], options.offset);
            *score *= match options.method {
                SoftNmsMethod::Linear if iou >= options.iou_threshold => 1.0 - iou,
                SoftNmsMethod::Linear => 1.0,
                SoftNmsMethod::Gaussian => (-(iou * iou) / options.sigma).exp(),
            };
            score.is_nan() || *score >= options.min_score
        });
    }
    Ok(())
}
