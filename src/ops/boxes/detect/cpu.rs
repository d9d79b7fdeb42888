use ndarray::{Array1, Array2, ArrayRef3, ArrayView1};

use super::{DetectOptions, Detections, Letterbox, check};
use crate::element::Float;
use crate::error::Result;
use crate::ops::boxes::better_first;
use crate::ops::boxes::formats::cpu::boxes_from_centres;
use crate::ops::boxes::nms::{NmsOptions, cpu::nms};
use crate::{fallible, interrupt};

/// An anchor with its best class.
#[derive(Clone, Copy)]
struct Candidate<'a, T> {
    channels: ArrayView1<'a, T>,
    class: usize,
    score: f32,
}

/// The reference for [`Device::detect`](crate::Device::detect), with the same arguments and errors.
pub fn detect<T: Float>(head: &ArrayRef3<T>, options: DetectOptions) -> Result<Detections> {
    let sizes = check(head.shape(), &options)?;
    let head = head.view().permuted_axes(if options.transposed { [0, 1, 2] } else { [0, 2, 1] });
    let (mut kept, mut rois, mut counts) = (vec![], vec![], vec![]);
    for (image, anchors) in head.outer_iter().enumerate() {
        let mut candidates = vec![];
        for channels in anchors.into_outer_iter() {
            interrupt::check()?;
            let scores = channels.iter().skip(4).take(sizes.classes).map(|score| score.widen() as f32).enumerate();
            let (class, score) = scores.min_by(|a, b| better_first(a.1, b.1)).expect("there is a class");
            if score > options.score_threshold {
                fallible::push(&mut candidates, Candidate { channels, class, score })?;
            }
        }
        let count = candidates.len();
        let centres = fallible::array((count, 4), |(row, column)| candidates[row].channels[column].widen() as f32)?;
        let boxes = boxes_from_centres(&centres)?;
        let scores = fallible::array(count, |row| candidates[row].score)?;
        let groups = fallible::array(count, |row| if options.by_class { candidates[row].class as i32 } else { 0 })?;
        let capped = NmsOptions::new(options.iou_threshold).max_output(options.max_output);
        let keep = nms(&boxes, Some(&scores), Some(&groups), capped)?.keep;
        for row in keep.iter().map(|&row| row as usize) {
            let corners = boxes.row(row);
            fallible::push(&mut rois, [image as f32, corners[0], corners[1], corners[2], corners[3]])?;
            fallible::push(&mut kept, candidates[row])?;
        }
        fallible::push(&mut counts, keep.len() as i32)?;
    }

    let in_picture = |(row, side): (usize, usize)| {
        let value = rois[row][1 + side];
        let Some(letterboxes) = &options.letterboxes else { return value };
        let Letterbox(letterbox) = letterboxes[rois[row][0] as usize % letterboxes.len()];
        ((value - letterbox[1 + side % 2]) / letterbox[0]).clamp(0.0, letterbox[3 + side % 2])
    };
    let coefficient = |(row, mask): (usize, usize)| kept[row].channels[4 + sizes.classes + mask].widen() as f32;
    Ok(Detections {
        boxes: fallible::array((kept.len(), 4), in_picture)?,
        scores: fallible::array(kept.len(), |row| kept[row].score)?,
        classes: fallible::array(kept.len(), |row| kept[row].class as i32)?,
        counts: Array1::from(counts),
        coefficients: fallible::array((kept.len(), sizes.masks), coefficient)?,
        rois: Array2::from(rois),
    })
}
