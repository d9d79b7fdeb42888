//! Proposals, NMS and ROIAlign as one submission, with no read-back in between.
//!
//!     cargo run --release --example detect [-- IMAGE.png]
//!
//! It draws `detect.png`: the best proposals on the left, the kept ones on the right, and under them their crops.

mod draw;
mod photo;

use std::error::Error;

use anyops::ndarray::{Array1, Array2, Array4, Axis, Ix4, s};
use anyops::{Device, NmsOptions, RoiAlignOptions};
use image::{RgbImage, imageops};

const LONGEST_SIDE: u32 = 640;
const CANDIDATES: usize = 300;

fn main() -> Result<(), Box<dyn Error>> {
    let image = match std::env::args_os().nth(1) {
        Some(path) => {
            let picture = photo::open(path.as_ref())?.thumbnail(LONGEST_SIDE, LONGEST_SIDE).into_rgb32f();
            let shape = (1, 3, picture.height() as usize, picture.width() as usize);
            Array4::from_shape_fn(shape, |(_, channel, y, x)| picture[(x as u32, y as u32)][channel])
        }
        None => spots(),
    };
    let (boxes, scores) = propose(&image);

    let device = Device::shared()?;
    let (features, proposals) = (device.upload(&image)?, device.upload(&boxes)?);
    let options = NmsOptions::new(0.1).max_candidates_per_group(CANDIDATES).max_output(16);
    let mut recording = device.record();
    let keep = recording.nms(&proposals, Some(&device.upload(&scores)?), None, options)?.keep;
    let kept = recording.gather_rows(&proposals, &keep)?;
    let rois = recording.boxes_to_rois(&kept, None)?;
    let crops = recording.roi_align(&features, &rois, RoiAlignOptions::new([28, 28]).aligned(true))?;
    recording.finish()?;

    let mut before = draw::colours(&image.index_axis(Axis(0), 0), [0.0, 1.0]);
    let mut after = before.clone();
    let mut ranking: Vec<_> = (0..scores.len()).collect();
    ranking.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    ranking.iter().take(CANDIDATES).for_each(|&row| draw::outline(&mut before, &boxes.row(row), 1.0, draw::YELLOW));
    kept.download()?.rows().into_iter().for_each(|corners| draw::outline(&mut after, &corners, 1.0, draw::YELLOW));
    let mut both = RgbImage::new(2 * before.width() + 8, before.height());
    imageops::replace(&mut both, &before, 0, 0);
    imageops::replace(&mut both, &after, (before.width() + 8).into(), 0);
    draw::with_crops(&both, &crops.download()?.into_dimensionality::<Ix4>()?, [0.0, 1.0]).save("detect.png")?;
    println!("Kept {} of {} proposals on {}. See detect.png.", keep.shape()[0], boxes.nrows(), device.adapter());
    Ok(())
}

/// A stand-in for a proposal network: squares, scored by how far their colour is from that of their surroundings.
fn propose(image: &Array4<f32>) -> (Array2<f32>, Array1<f32>) {
    let (_, _, height, width) = image.dim();
    let colour = |y: usize, x: usize, side: usize| {
        image.slice(s![0, .., y..y + side, x..x + side]).sum_axis(Axis(2)).sum_axis(Axis(1)) / (side * side) as f32
    };
    let (mut boxes, mut scores) = (vec![], vec![]);
    for side in [24, 36, 54, 80] {
        let (margin, step) = (side / 4, side / 6);
        let starts = |length: usize| (margin..length.saturating_sub(side + margin)).step_by(step);
        for (y, x) in starts(height).flat_map(|y| starts(width).map(move |x| (y, x))) {
            boxes.push([x, y, x + side, y + side].map(|at| at as f32));
            scores.push((colour(y, x, side) - colour(y - margin, x - margin, side + 2 * margin)).abs().sum());
        }
    }
    (boxes.into(), scores.into())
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
