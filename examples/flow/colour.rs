//! Drawing a flow.

use std::f32::consts::TAU;

use anyops::ndarray::Array3;
use image::{Rgb, RgbImage};

use crate::estimate::quantile;

/// The picture, and the speed that gets full colour. Still is white, right is red, and left is cyan.
pub fn wheel(flow: &Array3<f32>) -> (RgbImage, f32) {
    let (_, height, width) = flow.dim();
    let speed = |y: usize, x: usize| flow[[0, y, x]].hypot(flow[[1, y, x]]);
    let mut speeds: Vec<_> = (0..height * width).map(|at| speed(at / width, at % width)).collect();
    // A few wrong matches must not wash out the rest.
    let top_speed = quantile(&mut speeds, 0.98).max(1.0);
    let picture = RgbImage::from_fn(width as u32, height as u32, |x, y| {
        let (x, y) = (x as usize, y as usize);
        let hue = flow[[1, y, x]].atan2(flow[[0, y, x]]) / TAU * 6.0;
        let saturation = (speed(y, x) / top_speed).min(1.0);
        Rgb([5.0, 3.0, 1.0].map(|start: f32| {
            let sector = (start + hue).rem_euclid(6.0);
            (255.0 * (1.0 - saturation * sector.min(4.0 - sector).clamp(0.0, 1.0))).round() as u8
        }))
    });
    (picture, top_speed)
}
