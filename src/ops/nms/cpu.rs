use std::cmp::Ordering;
use std::collections::HashMap;

use ndarray::{Array1, ArrayRef1, ArrayRef2};

use super::{NmsOptions, NmsOutput, check};
use crate::error::Result;

/// The reference for [`Device::nms`](crate::Device::nms), with the same arguments and errors.
pub fn nms(
    boxes: &ArrayRef2<f32>,
    scores: Option<&ArrayRef1<f32>>,
    groups: Option<&ArrayRef1<i32>>,
    options: impl Into<NmsOptions>,
) -> Result<NmsOutput> {
    let options = options.into();
    let count =
        check(boxes.shape(), scores.map(|scores| scores.shape()), groups.map(|groups| groups.shape()), &options)?;
    let mut ranking: Vec<usize> = (0..count).collect();
    if let Some(scores) = scores {
        ranking.retain(|&row| options.score_threshold.is_none_or(|threshold| scores[row] > threshold));
        ranking.sort_by(|&a, &b| better_first(scores[a], scores[b]));
    }

    let mut keep = vec![];
    let mut owner = Array1::from_elem(count, -1);
    let mut suppressors: HashMap<i32, Suppressors> = HashMap::new();
    for row in ranking {
        let is_full = keep.len() == options.max_output;
        if is_full && !options.owner {
            break;
        }
        let corners = [0, 1, 2, 3].map(|side| boxes[[row, side]]);
        let is_finite = corners.iter().all(|corner| corner.is_finite());
        let rivals = suppressors.entry(groups.map_or(0, |groups| groups[row])).or_default();
        if is_finite && let Some(winner) = rivals.first_against(corners, &options) {
            owner[row] = winner;
        } else if !is_full {
            owner[row] = row as i32;
            keep.push(row as i32);
            if is_finite {
                rivals.push(row as i32, corners);
            }
        }
    }
    Ok(NmsOutput { keep: keep.into(), owner: options.owner.then_some(owner) })
}

fn better_first(a: f32, b: f32) -> Ordering {
    b.partial_cmp(&a).unwrap_or_else(|| b.is_nan().cmp(&a.is_nan()))
}

/// The kept, finite boxes of one group, best first. Each side has its own list, so that the search vectorises.
#[derive(Default)]
struct Suppressors {
    rows: Vec<i32>,
    sides: [Vec<f32>; 4],
}

impl Suppressors {
    fn push(&mut self, row: i32, corners: [f32; 4]) {
        self.rows.push(row);
        self.sides.iter_mut().zip(corners).for_each(|(side, corner)| side.push(corner));
    }

    fn first_against(&self, corners: [f32; 4], options: &NmsOptions) -> Option<i32> {
        const STRIDE: usize = 64;
        let suppresses = |rival| {
            let iou = iou(rival, corners, options.offset);
            (iou > options.iou_threshold) | (options.inclusive & (iou == options.iou_threshold))
        };
        self.rows.chunks(STRIDE).enumerate().find_map(|(chunk, rows)| {
            let [x1, y1, x2, y2] = self.sides.each_ref().map(|side| &side[chunk * STRIDE..][..rows.len()]);
            let mut verdicts = (0..rows.len()).map(|at| suppresses([x1[at], y1[at], x2[at], y2[at]]));
            let any = verdicts.clone().fold(false, |any, verdict| any | verdict);
            any.then(|| verdicts.position(|verdict| verdict)).flatten().map(|at| rows[at])
        })
    }
}

/// NaN, which passes no threshold, if both boxes are empty.
fn iou(a: [f32; 4], b: [f32; 4], offset: f32) -> f32 {
    let area = |c: [f32; 4]| ((c[2] - c[0]) + offset) * ((c[3] - c[1]) + offset);
    let common = |axis: usize| ((a[axis + 2].min(b[axis + 2]) - a[axis].max(b[axis])) + offset).max(0.0);
    let intersection = common(0) * common(1);
    intersection / ((area(a) + area(b)) - intersection)
}
