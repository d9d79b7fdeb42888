//! From a one-stage detector's raw output to boxes and masks, as one submission.
//!
//!     cargo run --release --example yolo [-- IMAGE OUTPUTS.safetensors]
//!
//! It draws `yolo.png`.

mod draw;
mod photo;
mod saved;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyops::ndarray::{Array1, Array2, Array3, Array4};
use anyops::{DetectOptions, Device, Letterbox};
use anyops_synthetic::Generator;
use clap::Parser;
use image::{Pixel, Rgb, RgbImage};
use safetensors::SafeTensors;

/// The input's pixels for each of a prototype's.
const STRIDE: usize = 4;
const PALETTE: [[u8; 3]; 6] =
    [[255, 70, 70], [70, 230, 70], [90, 140, 255], [255, 220, 0], [255, 90, 255], [0, 230, 230]];

/// Takes a one-stage detector's raw output to a picture of its boxes and masks.
#[derive(Parser)]
struct Arguments {
    /// The picture; without one, a generated scene and a stand-in for the network
    #[arg(requires = "outputs")]
    image: Option<PathBuf>,
    /// What YOLOv8 or YOLO11 gave for it, as safetensors: output0 and, for masks, output1
    outputs: Option<PathBuf>,
    /// The side of the network's square input
    #[arg(long, default_value_t = 640)]
    input: usize,
}

struct Outputs {
    head: Array3<f32>,
    prototypes: Option<Array4<f32>>,
}

fn main() -> ExitCode {
    run(&Arguments::parse())
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let ((mut picture, outputs), input) = match (&arguments.image, &arguments.outputs) {
        (Some(image), Some(path)) => {
            let outputs = read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
            ((photo::open(image)?.into_rgb8(), outputs), arguments.input)
        }
        _ => (scene(), 640),
    };
    let size = [picture.height(), picture.width()].map(|side| side as usize);
    let options = DetectOptions::new().letterboxes([Letterbox::centred(size, [input; 2])]);
    let options = options.masks(outputs.prototypes.as_ref().map_or(0, |prototypes| prototypes.dim().1));

    let device = Device::shared()?;
    let prototypes = outputs.prototypes.map(|prototypes| device.upload(&prototypes)).transpose()?;
    let mut recording = device.record();
    let found = recording.detect(&device.upload(&outputs.head)?, options)?;
    let masks =
        prototypes.map(|maps| recording.instance_masks(&maps, &found.coefficients, &found.rois, 1.0 / STRIDE as f32));
    let masks = masks.transpose()?;
    recording.finish()?;

    let (boxes, scores): (Array2<f32>, Array1<f32>) = (found.boxes.download_as()?, found.scores.download_as()?);
    let classes: Array1<i32> = found.classes.download_as()?;
    let masks: Option<Array3<f32>> = masks.map(|masks| masks.download_as()).transpose()?;
    let count = found.counts.download()?.first().map_or(0, |&count| count as usize);
    let scale = input as f32 / size[0].max(size[1]) as f32;
    let cell =
        |pixel: u32, side: usize| (input as f32 / 2.0 + (pixel as f32 - side as f32 / 2.0) * scale) as usize / STRIDE;
    for row in 0..count {
        println!("class {:3}  score {:.2}  box {:.0}", classes[row], scores[row], boxes.row(row));
        let colour = Rgb(PALETTE[classes[row] as usize % PALETTE.len()]);
        if let Some(masks) = &masks {
            for (x, y, pixel) in picture.enumerate_pixels_mut() {
                if masks.get([row, cell(y, size[0]), cell(x, size[1])]).is_some_and(|&mask| mask > 0.5) {
                    pixel.apply2(&colour, u8::midpoint);
                }
            }
        }
        draw::outline(&mut picture, &boxes.row(row), 1.0, colour);
    }
    picture.save("yolo.png")?;
    println!("Found {count} objects among {} anchors on {}. See yolo.png.", outputs.head.dim().2, device.adapter());
    Ok(())
}

fn read(path: &Path) -> Result<Outputs, Box<dyn Error>> {
    let bytes = std::fs::read(path)?;
    let file = SafeTensors::deserialize(&bytes)?;
    let head = saved::floats("output0", &file.tensor("output0")?)?;
    let prototypes = file.tensor("output1").ok().map(|tensor| saved::floats("output1", &tensor)).transpose()?;
    Ok(Outputs {
        head: head.into_dimensionality().map_err(|_| "output0 must have the shape [B, 4 + classes + masks, N]")?,
        prototypes: (prototypes.map(|maps| maps.into_dimensionality()).transpose())
            .map_err(|_| "output1 must have the shape [B, masks, H, W]")?,
    })
}

/// Discs of three classes in a picture of 960 × 540, and what a network might say of them.
fn scene() -> (RgbImage, Outputs) {
    // In the network's input: x, y and radius. The classes take turns.
    const DISCS: [[f32; 3]; 5] =
        [[110., 250., 60.], [210., 330., 75.], [400., 240., 45.], [520., 380., 85.], [350., 430., 35.]];
    let disc_at = |x: f32, y: f32| DISCS.iter().rposition(|[cx, cy, radius]| (x - cx).hypot(y - cy) < *radius);
    let picture = RgbImage::from_fn(960, 540, |x, y| {
        Rgb([disc_at(x as f32 / 1.5, y as f32 / 1.5 + 140.0).map_or(40, |disc| 120 + 25 * disc as u8); 3])
    });
    let prototypes = Array4::from_shape_fn((1, 3, 160, 160), |(_, class, y, x)| {
        let disc = disc_at((STRIDE * x + 2) as f32, (STRIDE * y + 2) as f32);
        if disc.is_some_and(|disc| disc % 3 == class) { 4.0 } else { -4.0 }
    });
    let (mut head, mut generator) = (Array3::zeros((1, 4 + 3 + 3, 6400)), Generator::new(0));
    for anchor in 0..6400 {
        let Some(disc) = disc_at((anchor % 80 * 8 + 4) as f32, (anchor / 80 * 8 + 4) as f32) else { continue };
        let ([x, y, radius], errors) = (DISCS[disc], generator.noise(4) * 0.15);
        for (channel, value) in [x, y, 2.0 * radius, 2.0 * radius].into_iter().enumerate() {
            head[[0, channel, anchor]] = value + radius * errors[channel];
        }
        head[[0, 4 + disc % 3, anchor]] = 1.0 - errors.abs().sum();
        head[[0, 7 + disc % 3, anchor]] = 1.0;
    }
    (picture, Outputs { head, prototypes: Some(prototypes) })
}
