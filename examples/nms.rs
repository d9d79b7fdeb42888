//! Runs NMS and draws `nms.png`: every box in grey, and the kept ones in yellow.
//!
//!     cargo run --release --example nms [-- CASE.safetensors]

mod draw;

use std::error::Error;

use anyops::Device;
use anyops::case::{Case, Target};
use anyops::ndarray::{Ix2, s};

fn main() -> Result<(), Box<dyn Error>> {
    let case = match std::env::args_os().nth(1) {
        Some(path) => Case::read(path)?,
        None => {
            let (boxes, scores) = anyops_synthetic::Generator::new(0).detections(600);
            Case::new("nms", r#"{"iou_threshold": 0.4}"#).with_input("boxes", &boxes).with_input("scores", &scores)
        }
    };
    if case.op() != "nms" {
        return Err(format!("this example draws cases of nms, not of {}", case.op()).into());
    }
    // With arrays of your own, this is `device.nms(&boxes, Some(&scores), None, 0.4)?.keep`.
    let device = Device::shared()?;
    let outputs = case.prepare(Target::Device(&device))?.outputs()?;
    let keep = outputs.get("keep").and_then(|keep| keep.view::<i32>()).ok_or("no keep")?;
    let boxes =
        case.input("boxes").and_then(|boxes| boxes.view::<f32>()).ok_or("no boxes")?.into_dimensionality::<Ix2>()?;

    let farthest =
        |column| boxes.slice(s![.., column]).iter().filter(|at| at.is_finite()).fold(1.0, |most, at| at.max(most));
    let scale = (1000.0 / farthest(2)).min(700.0 / farthest(3));
    let mut picture = image::RgbImage::new((farthest(2) * scale) as u32 + 1, (farthest(3) * scale) as u32 + 1);
    boxes.outer_iter().for_each(|corners| draw::outline(&mut picture, &corners, scale, draw::GREY));
    keep.iter().for_each(|&row| draw::outline(&mut picture, &boxes.row(row as usize), scale, draw::YELLOW));
    picture.save("nms.png")?;
    println!("Kept {} of {} boxes on {}. See nms.png.", keep.len(), boxes.nrows(), device.adapter());
    Ok(())
}
