//! Takes a LiDAR frame through voxels and SpMiddleFHD's 14 sparse convolutions to a bird's-eye picture.
//! A second picture has sampled points and their neighbourhoods.
//!
//! `cargo run --release --example lidar -- FRAME.bin`

mod backbone;
mod neighbourhoods;
mod weights;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyops::ndarray::{Array2, ArrayD, Axis, s};
use anyops::{Device, Recording, Tensor, VoxelizeOptions};
use anyops_synthetic::Generator;
use clap::Parser;
use image::{ImageFormat, Rgb, RgbImage};

use crate::backbone::{DeviceStage, Result, SPATIAL_SHAPE};
use crate::neighbourhoods::{KEYPOINTS, Neighbourhoods, RADIUS};

/// The largest difference from the reference that counts as equal, as a share of the largest value.
const TOLERANCE: f32 = 1e-5;
const PIXELS_PER_CELL: usize = 4;

/// Takes a LiDAR frame through voxels and a sparse backbone to a bird's-eye picture.
#[derive(Parser)]
struct Arguments {
    /// A KITTI .bin or nuScenes .pcd.bin file; without one, a generated street
    frame: Option<PathBuf>,
    /// SpMiddleFHD's state dict as safetensors; without one, seeded random weights
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Where the picture goes
    #[arg(long, value_name = "PNG", default_value = "birds-eye.png")]
    out: PathBuf,
    /// Where the picture of sampled points and their neighbourhoods goes; without it, beside the other
    #[arg(long, value_name = "PNG")]
    neighbourhoods: Option<PathBuf>,
    /// Skip the points of voxels past this many; without it, none is skipped
    #[arg(long, value_name = "N")]
    max_voxels: Option<usize>,
    /// The f32 values of each point, from x, y, z and reflectance on; without it, 5 in a .pcd.bin file and otherwise 4
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(3..))]
    columns: Option<u16>,
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &Arguments) -> Result<()> {
    let (points, source) = match &arguments.frame {
        Some(path) => (backbone::read_points(path, arguments.columns.map(usize::from))?, path.display().to_string()),
        None => (Generator::new(0).street(320), "a generated street".into()),
    };
    let (stages, origin) = match &arguments.weights {
        Some(path) => (weights::read_stages(path)?, format!("from {}", path.display())),
        None => (backbone::random_stages()?, "random, from a fixed seed".into()),
    };
    let device = Device::shared()?;
    let caveat = if device.adapter().is_software() { ", in software: its times say nothing about a GPU" } else { "" };
    println!("Points:  {} from {source}\nWeights: {origin}\nDevice:  {}{caveat}\n", points.nrows(), device.adapter());

    let grid = backbone::voxel_grid(arguments.max_voxels.unwrap_or(usize::MAX));
    let on_device = stages.iter().map(|stage| stage.upload(&device)).collect::<Result<Vec<_>>>()?;
    let uploaded = device.upload(&points)?;
    show_stages(&device, &uploaded, &grid, &on_device)?;
    let (map, time) = timed(&device, || backbone::run(&device, &uploaded, &grid, &on_device))?;
    println!("From points to the dense map in one submission: {time:.3} ms");

    let map = map.download()?;
    save(&draw(&map)?, &arguments.out)?;
    compare(&map, &backbone::run_on_cpu(&points, &grid, &stages)?)?;

    let positions = points.slice(s![.., ..3]);
    let found = Neighbourhoods::find(&device, &positions)?;
    let gathered = found.neighbours.iter().filter(|&&row| row >= 0).count();
    println!("\n{KEYPOINTS} farthest points gather {gathered} points within {RADIUS} m, as in the CPU reference");
    let beside = arguments.out.with_file_name("neighbourhoods.png");
    save(&found.draw(&positions), arguments.neighbourhoods.as_ref().unwrap_or(&beside))
}

fn save(picture: &RgbImage, path: &Path) -> Result<()> {
    let saved = picture.save_with_format(path, ImageFormat::Png);
    saved.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    println!("Wrote {}", path.display());
    Ok(())
}

/// Runs each stage in a submission of its own, to time it.
fn show_stages(device: &Device, points: &Tensor<f32>, grid: &VoxelizeOptions, stages: &[DeviceStage]) -> Result<()> {
    println!("{:14} {:>6} {:>8} {:>8}  {:17} {:>8}", "stage", "layers", "rows", "channels", "grid", "wall ms");
    let show = |name: &str, layers: usize, shape: &[usize], grid: &[usize], time: f64| {
        println!("{name:14} {layers:6} {:8} {:8}  {:17} {time:8.3}", shape[0], shape[1], format!("{grid:?}"));
    };
    let (voxels, time) = timed_recording(device, |recording| backbone::record_voxels(recording, points, grid))?;
    show("voxels", 0, &voxels.features.shape(), &SPATIAL_SHAPE, time);
    stages.iter().try_fold(voxels.clone(), |input, stage| -> Result<_> {
        let (output, time) = timed_recording(device, |recording| stage.record(recording, &input))?;
        show(stage.name, stage.layers.len(), &output.features.shape(), output.sites.spatial_shape(), time);
        Ok(output)
    })?;

    let pairs = device.indice_pairs(voxels.sites.download()?.coords(), 1, &SPATIAL_SHAPE, stages[0].kernel.clone())?;
    println!("\nSubmanifold pairs among the voxels: {}", pairs.pair_counts.sum());
    let (_, time) = timed_recording(device, |recording| backbone::record_stages(recording, &voxels, stages))?;
    println!("The 14 layers and their maps in one submission: {time:.3} ms");
    Ok(())
}

fn timed_recording<T>(device: &Device, record: impl Fn(&mut Recording) -> Result<T>) -> Result<(T, f64)> {
    timed(device, || {
        let mut recording = device.record();
        let output = record(&mut recording)?;
        recording.finish()?;
        Ok(output)
    })
}

/// The result of `work`, and its median milliseconds. A software adapter gets one run, which includes compiling.
fn timed<T>(device: &Device, work: impl Fn() -> Result<T>) -> Result<(T, f64)> {
    let mut times = vec![];
    let mut run = || {
        let start = Instant::now();
        let output = work();
        times.push(start.elapsed().as_secs_f64() * 1e3);
        output
    };
    let output = run()?;
    for _ in 0..if device.adapter().is_software() { 0 } else { 20 } {
        run()?;
    }
    times.sort_by(f64::total_cmp);
    Ok((output, times[times.len() / 2]))
}

fn compare(map: &ArrayD<f32>, reference: &ArrayD<f32>) -> Result<()> {
    let largest = |values: &ArrayD<f32>| values.iter().map(|value| value.abs()).max_by(f32::total_cmp).unwrap_or(0.0);
    let (difference, size) = (largest(&(map - reference)), largest(reference));
    let figures = format!("the largest difference is {difference:.1e}, in values up to {size:.1e}");
    if difference <= TOLERANCE * size {
        println!("The map equals the CPU reference's: {figures}");
        return Ok(());
    }
    Err(format!("the map differs from the CPU reference's: {figures}").into())
}

/// The strength of each cell's features, seen from above with the car at the bottom.
fn draw(map: &ArrayD<f32>) -> Result<RgbImage> {
    let &[.., across, ahead] = map.shape() else { return Err("the map has no y and x".into()) };
    let channels = map.to_shape((map.len() / (across * ahead), across, ahead))?;
    let strength: Array2<f32> = channels.pow2().sum_axis(Axis(0)).powf(0.25);
    let strongest = strength.fold(f32::MIN_POSITIVE, |most, &value| most.max(value));
    let [width, height] = [across, ahead].map(|cells| (cells * PIXELS_PER_CELL) as u32);
    Ok(RgbImage::from_fn(width, height, |column, row| {
        let cell = [across - 1 - column as usize / PIXELS_PER_CELL, ahead - 1 - row as usize / PIXELS_PER_CELL];
        // Black, through red and yellow, to white.
        Rgb([0.0, 1.0, 2.0].map(|start| (255.0 * (3.0 * strength[cell] / strongest - start)) as u8))
    }))
}

#[test]
fn a_frame_has_the_columns_of_its_name_unless_they_are_given() {
    let folder = tempfile::tempdir().unwrap();
    let read = |name: &str, columns| {
        let bytes: Vec<_> = (0..60_u8).flat_map(|value| f32::from(value).to_le_bytes()).collect();
        std::fs::write(folder.path().join(name), bytes).unwrap();
        backbone::read_points(&folder.path().join(name), columns).map(|points| (points.nrows(), points.row(1).to_vec()))
    };
    assert_eq!(read("kitti.bin", None).unwrap(), (15, vec![4.0, 5.0, 6.0, 7.0]));
    assert_eq!(read("sweep.pcd.bin", None).unwrap(), (12, vec![5.0, 6.0, 7.0, 8.0 / 255.0]));
    assert_eq!(read("waymo.bin", Some(6)).unwrap(), (10, vec![6.0, 7.0, 8.0, 9.0]));
    assert_eq!(read("bare.bin", Some(3)).unwrap(), (20, vec![3.0, 4.0, 5.0, 0.0]));
    assert!(read("odd.bin", Some(7)).unwrap_err().to_string().contains("not rows of 7 f32"));
}
