use ndarray::{ArrayRef1, ArrayRef2};

use super::{SoftNmsMethod, SoftNmsOptions, SoftNmsOutput, check};
use crate::error::Result;
use crate::ops::boxes::better_first;
use crate::ops::boxes::iou::cpu::{finite_values, iou_or_zero};
use crate::{fallible, interrupt};

/// The reference for [`Device::soft_nms`](crate::Device::soft_nms), with the same arguments and errors.
pub fn soft_nms(
    boxes: &ArrayRef2<f32>,
    scores: &ArrayRef1<f32>,
    options: impl Into<SoftNmsOptions>,
) -> Result<SoftNmsOutput> {
    let options = options.into();
    check(boxes.shape(), Some(scores.shape()), &options)?;
    let boxes = fallible::collect(boxes.outer_iter().map(|row| finite_values(&row)))?;
    let mut remaining = fallible::collect(scores.iter().copied().enumerate())?;
    let (mut keep, mut kept_scores) = (vec![], vec![]);
    while let Some(best) = (0..remaining.len()).min_by(|&a, &b| better_first(remaining[a].1, remaining[b].1)) {
        interrupt::check()?;
        let (pick, score) = remaining.remove(best);
        fallible::push(&mut keep, pick as i32)?;
        fallible::push(&mut kept_scores, score)?;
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
    Ok(SoftNmsOutput { keep: keep.into(), scores: kept_scores.into() })
}
