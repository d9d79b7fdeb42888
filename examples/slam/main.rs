//! The back end of a dense SLAM system: it closes the loops of a drifted camera path, and draws the map.
//!
//!     cargo run --release --example slam -- --out slam.png
//!
//! The scene is generated, and noisy true flow stands in for a network's.

mod picture;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use anyops::ndarray::{Array1, Array2, Array3, Array4, Axis, indices, s};
use anyops::{BundleOptions, Device};
use anyops_synthetic::{Flight, Generator};
use clap::Parser;

const FRAMES: usize = 72;
const SIZE: [usize; 2] = [24, 32];
const FRAMES_IN_LAP: usize = 60;

/// Draws a camera's path and what it saw from above, before and after bundle adjustment.
#[derive(Parser)]
struct Arguments {
    /// The PNG file to write
    #[arg(long, default_value = "slam.png")]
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
    let device = Device::shared()?;
    println!("On {}", device.adapter());
    let [truth, before, after] = flights(&device)?;
    let (wrong, left) = (path_error(&before, &truth), path_error(&after, &truth));
    println!(
        "Mean error of the path, as a part of its length: {:.3}% before, {:.3}% after",
        100.0 * wrong,
        100.0 * left
    );
    let views = [(path(&before), cloud(&device, &before)?), (path(&after), cloud(&device, &after)?)];
    let picture = picture::side_by_side(&path(&truth), &views);
    picture.save(&arguments.out).map_err(|error| format!("cannot write {}: {error}", arguments.out.display()))?;
    println!("Wrote {}: before on the left, after on the right, with the true path in white", arguments.out.display());
    Ok(())
}

/// The true flight, a drifted one, and what bundle adjustment makes of that.
fn flights(device: &Device) -> Result<[Flight; 3], anyops::Error> {
    let mut generator = Generator::new(0);
    let truth = generator.flight(FRAMES, SIZE, FRAMES_IN_LAP);
    let before = generator.drifted(&truth, 0.006);
    let (ii, jj) = edges(device, &before)?;
    println!("{FRAMES} keyframes, {} edges", ii.len());
    let flow = truth.flow(&ii, &jj);
    let (targets, weights) = (&flow + 0.05 * generator.noise(flow.dim()), Array4::ones(flow.dim()));

    let eta = Array3::from_elem((1, SIZE[0], SIZE[1]), 1e-4);
    // Holding two poses fixes the scale too.
    let options = BundleOptions::new().t0(2).iterations(8).lm(1e-6).ep(1e-4);
    let Flight { poses, disps, intrinsics, .. } = &before;
    let found =
        device.bundle_adjust(poses, disps, intrinsics, &ii, &jj, &targets, &weights, Some(&eta), None, options)?;
    let mut after = before.clone();
    (after.poses, after.disps) = (found.poses, found.disps);
    Ok([truth, before, after])
}

/// Joins frames that are close in time, or that seem to see the same ground.
fn edges(device: &Device, flight: &Flight) -> Result<(Vec<usize>, Vec<usize>), anyops::Error> {
    let (ii, jj): (Vec<_>, Vec<_>) = indices([FRAMES; 2]).into_iter().filter(|(i, j)| i != j).unzip();
    let distances = device.frame_distance(&flight.poses, &flight.disps, &flight.intrinsics, &ii, &jj, 0.3)?;
    let pairs = ii.into_iter().zip(jj).zip(distances);
    Ok(pairs.filter(|&((i, j), flow)| i.abs_diff(j) <= 2 || flow < 9.0).map(|(edge, _)| edge).unzip())
}

/// The poses from camera to world.
fn inverses(poses: &Array2<f32>) -> Array2<f32> {
    let rows = poses.outer_iter().map(|pose| {
        let (t, v, w) = ([pose[0], pose[1], pose[2]], [-pose[3], -pose[4], -pose[5]], pose[6]);
        let cross = |b: [f32; 3]| [0, 1, 2].map(|n| v[(n + 1) % 3] * b[(n + 2) % 3] - v[(n + 2) % 3] * b[(n + 1) % 3]);
        let [x, y, z] = [0, 1, 2].map(|n| -t[n] - 2.0 * (w * cross(t)[n] + cross(cross(t))[n]));
        [x, y, z, v[0], v[1], v[2], w]
    });
    rows.collect::<Vec<_>>().into()
}

fn path(flight: &Flight) -> Array2<f32> {
    inverses(&flight.poses).slice_move(s![.., ..3])
}

fn path_error(flight: &Flight, truth: &Flight) -> f32 {
    let (found, truth) = (path(flight), path(truth));
    let lengths = |vectors: Array2<f32>| vectors.pow2().sum_axis(Axis(1)).sqrt().sum();
    lengths(found - &truth) / FRAMES as f32 / lengths(truth.diff(1, Axis(0)))
}

/// The points whose depth at least two other frames confirm.
fn cloud(device: &Device, flight: &Flight) -> Result<Array2<f32>, anyops::Error> {
    let Flight { poses, disps, intrinsics, .. } = flight;
    let frames: Vec<_> = (0..FRAMES).collect();
    let votes = device.depth_filter(poses, disps, intrinsics, &frames, &Array1::from_elem(FRAMES, 0.02))?;
    let points = device.back_project(&inverses(poses), disps, intrinsics)?;
    let confirmed = points.rows().into_iter().zip(votes).filter(|&(_, votes)| votes >= 2);
    Ok(confirmed.map(|(point, _)| [point[0], point[1], point[2]]).collect::<Vec<_>>().into())
}

#[test]
fn recovers_the_path() {
    let [truth, before, after] = flights(&Device::shared().unwrap()).unwrap();
    let (wrong, left) = (path_error(&before, &truth), path_error(&after, &truth));
    assert!(wrong > 0.01 && left < 0.001, "the error went from {wrong} to {left}");
}
