//! Optical flow without a network: patch features, matched coarse to fine by correlation lookups.
//!
//!     cargo run --release --example flow -- first.png second.png --out flow.png
//!
//! Without images it makes a pair with a known motion, and prints its error.

mod colour;
mod estimate;
#[path = "../photo/mod.rs"]
mod photo;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyops::Device;
use anyops::ndarray::{Array2, Array3, indices};
use anyops_synthetic::Generator;
use clap::Parser;

/// The height and width of the generated pair.
const SIZE: [usize; 2] = [240, 320];

/// Draws the optical flow between two images: the hue is the direction, and the saturation the speed.
#[derive(Parser)]
struct Arguments {
    /// The first PNG or JPEG image. Without it, a pair is generated
    #[arg(requires = "second")]
    first: Option<PathBuf>,
    /// The second image, of the same size
    second: Option<PathBuf>,
    /// The PNG file to write
    #[arg(long, default_value = "flow.png")]
    out: PathBuf,
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

fn run(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let [first, second] = match (&arguments.first, &arguments.second) {
        (Some(first), Some(second)) => [read_grey(first)?, read_grey(second)?],
        _ => Generator::new(0).moving_texture(SIZE, known_motion),
    };
    if first.dim() != second.dim() {
        let size = |image: &Array2<f32>| format!("{}×{}", image.ncols(), image.nrows());
        return Err(format!("the images must have one size, but are {} and {}", size(&first), size(&second)).into());
    }
    let device = Device::shared()?;
    println!("On {}", device.adapter());
    let flow = estimate::flow(&device, &first, &second)?;
    if arguments.first.is_none() {
        println!("Median error against the known motion: {:.2} pixels", median_error(&flow));
    }
    let (picture, top_speed) = colour::wheel(&flow);
    picture.save(&arguments.out).map_err(|error| format!("cannot write {}: {error}", arguments.out.display()))?;
    println!("Wrote {}; full colour is a motion of {top_speed:.1} pixels", arguments.out.display());
    Ok(())
}

fn read_grey(path: &Path) -> Result<Array2<f32>, String> {
    let image = photo::open(path)?.to_luma32f();
    let shape = (image.height() as usize, image.width() as usize);
    Ok(Array2::from_shape_fn(shape, |(y, x)| image[(x as u32, y as u32)][0]))
}

/// A turn and a zoom about the centre, which shows every colour of the wheel.
fn known_motion([x, y]: [f32; 2]) -> [f32; 2] {
    let (x, y) = (x - SIZE[1] as f32 / 2.0, y - SIZE[0] as f32 / 2.0);
    [0.04 * x - 0.05 * y, 0.05 * x + 0.04 * y]
}

fn median_error(flow: &Array3<f32>) -> f32 {
    let errors = indices(SIZE).into_iter().map(|(y, x)| {
        let [dx, dy] = known_motion([x as f32, y as f32]);
        (flow[[0, y, x]] - dx).hypot(flow[[1, y, x]] - dy)
    });
    estimate::quantile(&mut errors.collect::<Vec<_>>(), 0.5)
}

#[test]
fn recovers_the_known_motion() {
    let [first, second] = Generator::new(0).moving_texture(SIZE, known_motion);
    let error = median_error(&estimate::flow(&Device::shared().unwrap(), &first, &second).unwrap());
    assert!(error < 0.25, "the median error is {error} pixels");
}
