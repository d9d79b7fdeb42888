//! Draws `deform.png`: where the taps of deformable 3×3 kernels sample a picture. The offsets are learned here, by
//! gradient descent, so that each tap finds the colour at its kernel's centre.
//!
//!     cargo run --release --example deform [-- PICTURE]

mod draw;
mod photo;

use std::error::Error;

use anyops::ndarray::{Array4, Axis, indices};
use anyops::{DeformConvOptions, Device};
use image::{Rgb, RgbImage, imageops};

const STRIDE: usize = 72;
const DILATION: usize = 22;
const TAPS: usize = 9;
/// Blurred pictures come first, as their slopes reach farther.
const BLURS: [f32; 3] = [12.0, 5.0, 1.5];
const STEPS: usize = 25;

fn main() -> Result<(), Box<dyn Error>> {
    let mut picture = match std::env::args_os().nth(1) {
        Some(path) => photo::open(path.as_ref())?.resize(900, 900, imageops::Triangle).into_rgb8(),
        None => shapes(),
    };
    if picture.width().min(picture.height()) as usize <= 2 * DILATION {
        return Err("the picture is too narrow for one kernel".into());
    }
    let [rows, columns] =
        [picture.height(), picture.width()].map(|side| (side as usize - 2 * DILATION - 1) / STRIDE + 1);
    let (device, options) = (Device::shared()?, DeformConvOptions::new().stride([STRIDE; 2]).dilation([DILATION; 2]));
    // Each colour is a group, whose nine outputs are its nine samples.
    let weight = Array4::from_shape_fn((3 * TAPS, 1, 3, 3), |(output, _, y, x)| f32::from(output % TAPS == 3 * y + x));
    let mut offsets = Array4::zeros((1, 2 * TAPS, rows, columns));
    let sharp = as_features(&picture);
    let centres = Array4::from_shape_fn((1, 3 * TAPS, rows, columns), |(_, output, row, column)| {
        sharp[[0, output / TAPS, row * STRIDE + DILATION, column * STRIDE + DILATION]]
    });
    let errors = |features: &Array4<f32>, offsets: &Array4<f32>| {
        device.deform_conv(features, offsets, &weight, None, None, options.clone()).map(|samples| samples - &centres)
    };

    let before = errors(&sharp, &offsets)?.pow2().mean().unwrap_or(0.0);
    for blur in BLURS {
        let features = as_features(&imageops::fast_blur(&picture, blur));
        for _ in 0..STEPS {
            let errors = errors(&features, &offsets)?;
            let gradient =
                device.deform_conv_backward(&errors, &features, &offsets, &weight, None, options.clone())?.offsets;
            offsets -= &gradient.mapv(|slope| (20.0 * blur * slope).clamp(-0.1 * blur, 0.1 * blur));
            // The middle tap stays where it is.
            offsets.slice_axis_mut(Axis(1), (TAPS - 1..=TAPS).into()).fill(0.0);
        }
    }
    let after = errors(&sharp, &offsets)?.pow2().mean().unwrap_or(0.0);

    for (row, column, tap) in indices((rows, columns, TAPS)) {
        let start = [row * STRIDE + tap / 3 * DILATION, column * STRIDE + tap % 3 * DILATION].map(|at| at as f32);
        let along = |share: f32| [0, 1].map(|axis| start[axis] + share * offsets[[0, 2 * tap + axis, row, column]]);
        (0..64).for_each(|step| dot(&mut picture, along(step as f32 / 64.0), 0, draw::GREY));
        dot(&mut picture, along(1.0), 2, if tap == TAPS / 2 { Rgb([255, 40, 40]) } else { draw::YELLOW });
    }
    picture.save("deform.png")?;
    println!(
        "The taps' mean squared error went from {before:.4} to {after:.4} on {}. See deform.png.",
        device.adapter()
    );
    Ok(())
}

/// `[1, 3, H, W]`, from 0 to 1.
fn as_features(picture: &RgbImage) -> Array4<f32> {
    let shape = (1, 3, picture.height() as usize, picture.width() as usize);
    Array4::from_shape_fn(shape, |(_, colour, y, x)| f32::from(picture[(x as u32, y as u32)][colour]) / 255.0)
}

fn dot(picture: &mut RgbImage, [y, x]: [f32; 2], radius: i32, colour: Rgb<u8>) {
    for (down, across) in (-radius..=radius).flat_map(|down| (-radius..=radius).map(move |across| (down, across))) {
        // A place before the first row or column wraps round, and is off the picture too.
        let [y, x] = [y.round() as i32 + down, x.round() as i32 + across].map(i32::cast_unsigned);
        if let Some(pixel) = picture.get_pixel_mut_checked(x, y) {
            *pixel = colour;
        }
    }
}

/// A disc and a wavy band.
fn shapes() -> RgbImage {
    RgbImage::from_fn(480, 336, |x, y| {
        let (x, y) = (x as f32, y as f32);
        match ((x - 140.0).hypot(y - 125.0) < 88.0, (x + y - 490.0 - 30.0 * (y / 40.0).sin()).abs() < 45.0) {
            (true, _) => Rgb([40, 130, 230]),
            (_, true) => Rgb([40, 190, 90]),
            _ => Rgb([25, 20, 35]),
        }
    })
}
