//! Runs ROIAlign and draws `roi_align.png`: the first image's features with its ROIs, and under it their crops.
//!
//!     cargo run --release --example roi_align [-- CASE.safetensors]

mod draw;

use std::error::Error;

use anyops::case::{Case, Target, Value};
use anyops::ndarray::{Array, Array4, Axis, Dimension, Ix2, Ix4, s};
use anyops::{Device, f16};
use image::imageops;

fn main() -> Result<(), Box<dyn Error>> {
    let case = match std::env::args_os().nth(1) {
        Some(path) => Case::read(path)?,
        None => Case::new("roi_align", r#"{"output_size": [14, 14], "aligned": true}"#)
            .with_input("features", &rings())
            .with_input("rois", &anyops_synthetic::Generator::new(0).rois(10, 1, [320.0, 240.0], 30.0..120.0)),
    };
    if case.op() != "roi_align" {
        return Err(format!("this example draws cases of roi_align, not of {}", case.op()).into());
    }
    // With arrays of your own, this is `device.roi_align(&features, &rois, RoiAlignOptions::new([14, 14]))?`.
    let device = Device::shared()?;
    let crops = floats::<Ix4>(case.prepare(Target::Device(&device))?.outputs()?.get("output"))?;
    let (features, rois) = (floats::<Ix4>(case.input("features"))?, floats::<Ix2>(case.input("rois"))?);
    if features.is_empty() {
        return Err("the case has no features to draw".into());
    }

    let map = features.index_axis(Axis(0), 0);
    let range = map.fold([f32::MAX, f32::MIN], |[low, high], &value| [low.min(value), high.max(value)]);
    let zoom = (800 / map.dim().1.max(map.dim().2)).max(1) as u32;
    let picture = draw::colours(&map, range);
    let mut picture = imageops::resize(&picture, zoom * picture.width(), zoom * picture.height(), imageops::Nearest);
    let options: serde_json::Value = serde_json::from_str(case.options())?;
    let scale = zoom as f32 * options["spatial_scale"].as_f64().unwrap_or(1.0) as f32;
    let shown: Vec<_> = (0..rois.nrows()).filter(|&row| rois[[row, 0]] == 0.0).collect();
    shown.iter().for_each(|&row| draw::outline(&mut picture, &rois.slice(s![row, 1..]), scale, draw::YELLOW));
    draw::with_crops(&picture, &crops.select(Axis(0), &shown), range).save("roi_align.png")?;
    println!("Pooled {:?} on {}. See roi_align.png.", crops.shape(), device.adapter());
    Ok(())
}

fn floats<D: Dimension>(value: Option<&Value>) -> Result<Array<f32, D>, Box<dyn Error>> {
    let widened = |value: &Value| {
        value.view().map(|view| view.to_owned()).or(value.view::<f16>().map(|view| view.mapv(f32::from)))
    };
    Ok(value.and_then(widened).ok_or("a tensor is missing")?.into_dimensionality()?)
}

/// `[1, 3, 240, 320]`: coloured rings, with values from 0 to 1.
fn rings() -> Array4<f32> {
    Array4::from_shape_fn((1, 3, 240, 320), |(_, channel, y, x)| {
        let distance = (x as f32 - 60.0 - 100.0 * channel as f32).hypot(y as f32 - 120.0);
        0.5 + 0.5 * (distance / 9.0).cos()
    })
}
