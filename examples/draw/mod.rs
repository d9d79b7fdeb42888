//! Boxes and crops as pictures, for the examples.
#![allow(dead_code, reason = "each example uses a part")]

use anyops::ndarray::{ArrayRef1, ArrayRef3, ArrayRef4};
use image::{Rgb, RgbImage, imageops};

pub const GREY: Rgb<u8> = Rgb([110, 110, 120]);
pub const YELLOW: Rgb<u8> = Rgb([255, 220, 0]);

/// Outlines the box `x1 y1 x2 y2`, times `scale`.
pub fn outline(picture: &mut RgbImage, corners: &ArrayRef1<f32>, scale: f32, colour: Rgb<u8>) {
    let last = [picture.width() - 1, picture.height() - 1];
    let [x1, y1, x2, y2] = [0, 1, 2, 3].map(|side| ((corners[side] * scale) as u32).min(last[side % 2]));
    let across = (x1..=x2).flat_map(|x| [(x, y1), (x, y2)]);
    for (x, y) in across.chain((y1..=y2).flat_map(|y| [(x1, y), (x2, y)])) {
        picture.put_pixel(x, y, colour);
    }
}

/// The first three channels of `[C, H, W]` as colours, with `range` stretched from black to white.
pub fn colours(map: &ArrayRef3<f32>, [low, high]: [f32; 2]) -> RgbImage {
    let (channels, height, width) = map.dim();
    RgbImage::from_fn(width as u32, height as u32, |x, y| {
        Rgb([0, 1, 2]
            .map(|channel| (255.0 * (map[[channel % channels, y as usize, x as usize]] - low) / (high - low)) as u8))
    })
}

/// Puts as many of the crops `[K, C, h, w]` under a picture as fit in three rows.
pub fn with_crops(picture: &RgbImage, crops: &ArrayRef4<f32>, range: [f32; 2]) -> RgbImage {
    const TILE: u32 = 80;
    let columns = (picture.width() / TILE).max(1);
    let rows = (crops.dim().0 as u32).div_ceil(columns).min(3);
    let mut sheet = RgbImage::new(picture.width().max(TILE), picture.height() + rows * TILE);
    imageops::replace(&mut sheet, picture, 0, 0);
    for (index, crop) in (0..rows * columns).zip(crops.outer_iter()) {
        let tile = imageops::resize(&colours(&crop, range), TILE - 4, TILE - 4, imageops::Nearest);
        let (x, y) = (index % columns * TILE + 2, picture.height() + index / columns * TILE + 2);
        imageops::replace(&mut sheet, &tile, x.into(), y.into());
    }
    sheet
}
