use ndarray::{Array1, Array2, ArrayView, ArrayView2, ArrayViewD, Dimension};

use super::{LARGEST_GROWTH, ProposalOptions, Proposals, check};
use crate::element::Float;
use crate::error::Result;
use crate::fallible;
use crate::ops::boxes::better_first;
use crate::ops::boxes::nms::{NmsOptions, cpu::nms};
use crate::ops::shapes_of;

/// The reference for [`Device::propose`](crate::Device::propose), with the same arguments and errors.
pub fn propose<T: Float, S: Dimension, D: Dimension>(
    scores: &[ArrayView<'_, T, S>],
    deltas: &[ArrayView<'_, T, D>],
    anchors: &[ArrayView2<'_, f32>],
    options: ProposalOptions,
) -> Result<Proposals> {
    let sizes = check([shapes_of(scores), shapes_of(deltas), shapes_of(anchors)], &options)?;
    let (mut rois, mut kept_scores, mut counts) = (vec![], vec![], vec![]);
    for image in 0..sizes.selection.images {
        let [height, width] = options.image_sizes[image % options.image_sizes.len()];
        let (mut boxes, mut candidate_scores, mut levels) = (vec![], vec![], vec![]);
        for (number, level) in sizes.levels.iter().enumerate() {
            let (scores, deltas) = (scores[number].view().into_dyn(), deltas[number].view().into_dyn());
            let score_of = |anchor| (anchor, value_of(&scores, image, anchor, [0, 1]));
            let mut ranking = fallible::collect((0..level.anchors()).map(score_of))?;
            ranking.sort_unstable_by(|a, b| better_first(a.1, b.1).then(a.0.cmp(&b.0)));
            for &(anchor, score) in &ranking[..level.offered] {
                let delta = [0, 1, 2, 3].map(|column| value_of(&deltas, image, anchor, [column, 4]));
                let anchor = [0, 1, 2, 3].map(|side| anchors[number][[anchor, side]]);
                let Some([x1, y1, x2, y2]) = decode(anchor, delta, options.weights) else { continue };
                let ([x1, x2], [y1, y2]) =
                    ([x1, x2].map(|x| x.clamp(0.0, width)), [y1, y2].map(|y| y.clamp(0.0, height)));
                let passes = options.score_threshold.map_or(!score.is_nan(), |threshold| score > threshold);
                if passes && (x2 - x1).min(y2 - y1) >= options.min_size {
                    fallible::push(&mut boxes, [x1, y1, x2, y2])?;
                    fallible::push(&mut candidate_scores, score)?;
                    fallible::push(&mut levels, number as i32)?;
                }
            }
        }
        let (boxes, scores, levels) = (Array2::from(boxes), Array1::from(candidate_scores), Array1::from(levels));
        let capped = NmsOptions::new(options.iou_threshold).max_output(options.max_output);
        let keep = nms(&boxes, Some(&scores), Some(&levels), capped)?.keep;
        for row in keep.iter().map(|&row| row as usize) {
            let corners = boxes.row(row);
            fallible::push(&mut rois, [image as f32, corners[0], corners[1], corners[2], corners[3]])?;
            fallible::push(&mut kept_scores, scores[row])?;
        }
        fallible::push(&mut counts, keep.len() as i32)?;
    }
    Ok(Proposals { rois: rois.into(), scores: kept_scores.into(), counts: counts.into() })
}

/// One of the `columns` values that a level has for an anchor.
fn value_of<T: Float>(level: &ArrayViewD<'_, T>, image: usize, anchor: usize, [column, columns]: [usize; 2]) -> f32 {
    let value = match *level.shape() {
        [_, planes, _, width] => {
            let (cell, in_cell) = (anchor / (planes / columns), anchor % (planes / columns));
            level[[image, in_cell * columns + column, cell / width, cell % width]]
        }
        [_, _, _] => level[[image, anchor, column]],
        _ => level[[image, anchor]],
    };
    value.widen() as f32
}

/// The moved and resized anchor, if all is finite.
fn decode(anchor: [f32; 4], delta: [f32; 4], weights: [f32; 4]) -> Option<[f32; 4]> {
    let corners = [0, 1, 2, 3].map(|side| {
        let axis = side % 2;
        let size = anchor[2 + axis] - anchor[axis];
        let centre = delta[axis] / weights[axis] * size + (anchor[axis] + 0.5 * size);
        let reach = 0.5 * (delta[2 + axis] / weights[2 + axis]).min(LARGEST_GROWTH).exp() * size;
        if side < 2 { centre - reach } else { centre + reach }
    });
    [anchor, delta, corners].as_flattened().iter().all(|value| value.is_finite()).then_some(corners)
}
