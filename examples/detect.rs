//! From a proposal network's raw output to ROIs and their crops, as one submission.
//!
//!     cargo run --release --example detect [-- IMAGE.png]
//!
//! It draws `detect.png`: the best anchors on the left, the proposals on the right, and under them their crops.

mod draw;
mod photo;

use std::error::Error;

use anyops::ndarray::{Array1, Array2, Array4, Axis, s};
use anyops::{Device, MultiScaleOptions, ProposalOptions};
use image::{RgbImage, imageops};

const LONGEST_SIDE: u32 = 640;
const STRIDES: [usize; 3] = [2, 4, 8];
/// The sides of a cell's anchors, in cells.
const SIDES: [usize; 2] = [10, 14];
const CANDIDATES_PER_LEVEL: usize = 100;

fn main() -> Result<(), Box<dyn Error>> {
    let image = match std::env::args_os().nth(1) {
        Some(path) => {
            let picture = photo::open(path.as_ref())?.thumbnail(LONGEST_SIDE, LONGEST_SIDE).into_rgb32f();
            let shape = (1, 3, picture.height() as usize, picture.width() as usize);
            Array4::from_shape_fn(shape, |(_, channel, y, x)| picture[(x as u32, y as u32)][channel])
        }
        None => spots(),
    };
    let levels = STRIDES.map(|stride| Level::of(&image, stride));

    let device = Device::shared()?;
    let (mut pyramid, mut scores, mut deltas, mut anchors) = (vec![], vec![], vec![], vec![]);
    for level in &levels {
        pyramid.push(device.upload(&level.features)?);
        scores.push(device.upload(&level.scores)?);
        deltas.push(device.upload(&level.deltas)?);
        anchors.push(device.upload(&level.anchors)?);
    }
    let options = ProposalOptions::new([[image.dim().2, image.dim().3]]).max_candidates_per_level(CANDIDATES_PER_LEVEL);
    let pooling = MultiScaleOptions::new([14, 14], STRIDES.map(|stride| 1.0 / stride as f32)).canonical_level(2);
    let mut recording = device.record();
    let found = recording.propose(&scores, &deltas, &anchors, options.iou_threshold(0.1).max_output(6))?;
    let crops = recording.multi_scale_roi_align(&pyramid, &found.rois, pooling.canonical_size(40.0).aligned(true))?;
    recording.finish()?;

    let mut before = draw::colours(&image.index_axis(Axis(0), 0), [0.0, 1.0]);
    let mut after = before.clone();
    for Level { scores, anchors, .. } in &levels {
        let mut ranking: Vec<_> = scores.view().permuted_axes([0, 2, 3, 1]).into_iter().zip(anchors.rows()).collect();
        ranking.sort_by(|a, b| b.0.total_cmp(a.0));
        ranking
            .iter()
            .take(CANDIDATES_PER_LEVEL)
            .for_each(|best| draw::outline(&mut before, &best.1, 1.0, draw::YELLOW));
    }
    let rois: Array2<f32> = found.rois.download_as()?;
    rois.rows().into_iter().for_each(|roi| draw::outline(&mut after, &roi.slice(s![1..]), 1.0, draw::YELLOW));
    let mut both = RgbImage::new(2 * before.width() + 8, before.height());
    imageops::replace(&mut both, &before, 0, 0);
    imageops::replace(&mut both, &after, (before.width() + 8).into(), 0);
    draw::with_crops(&both, &crops.download_as()?, [0.0, 1.0]).save("detect.png")?;
    let total: usize = levels.iter().map(|level| level.scores.len()).sum();
    println!("Proposed {} of {total} anchors on {}. See detect.png.", rois.nrows(), device.adapter());
    Ok(())
}

/// What a backbone and its proposal network give at one stride.
struct Level {
    features: Array4<f32>,
    scores: Array4<f32>,
    deltas: Array4<f32>,
    anchors: Array2<f32>,
}

impl Level {
    /// A stand-in for them: the features are colours, and a square scores by how far it stands out from its surroundings.
    fn of(image: &Array4<f32>, stride: usize) -> Self {
        let colour = |map: &Array4<f32>, [y, x]: [usize; 2], reach: usize| -> Array1<f32> {
            let span = |at: usize, size: usize| at.saturating_sub(reach)..size.min(at + reach);
            let square = map.slice(s![0, .., span(y, map.dim().2), span(x, map.dim().3)]);
            square.sum_axis(Axis(2)).sum_axis(Axis(1)) / (square.len() / 3).max(1) as f32
        };
        let [height, width] = [image.dim().2, image.dim().3].map(|side| side.div_ceil(stride));
        let features = Array4::from_shape_fn((1, 3, height, width), |(_, channel, y, x)| {
            colour(image, [y, x].map(|cell| cell * stride + stride / 2), stride / 2)[channel]
        });
        let scores = Array4::from_shape_fn((1, SIDES.len(), height, width), |(_, anchor, y, x)| {
            let reach = SIDES[anchor] / 2;
            (colour(&features, [y, x], reach) - colour(&features, [y, x], reach * 3 / 2)).abs().sum()
        });
        let anchors = Array2::from_shape_fn((scores.len(), 4), |(row, side)| {
            let (cell, reach) = (row / SIDES.len(), (SIDES[row % SIDES.len()] / 2) as f32);
            stride as f32 * ([cell % width, cell / width][side % 2] as f32 + if side < 2 { -reach } else { reach })
        });
        // The squares that stand out most lie inside their objects, so each grows a little.
        let grown = |(_, plane, _, _)| if plane % 4 < 2 { 0.0 } else { 0.2 };
        Self { deltas: Array4::from_shape_fn((1, 4 * SIDES.len(), height, width), grown), features, scores, anchors }
    }
}

/// Coloured discs on a dark ground.
fn spots() -> Array4<f32> {
    let discs =
        [(70.0, 60.0, 28.0), (200.0, 80.0, 40.0), (110.0, 170.0, 18.0), (250.0, 185.0, 27.0), (45.0, 190.0, 13.0)];
    Array4::from_shape_fn((1, 3, 240, 320), |(_, channel, y, x)| {
        let disc = discs.iter().position(|&(cx, cy, radius)| (x as f32 - cx).hypot(y as f32 - cy) < radius);
        disc.map_or(0.15, |disc| if (disc + 1) >> channel & 1 == 1 { 0.95 } else { 0.4 })
    })
}
