//! Takes LiDAR frames through voxels and a sparse backbone to a bird's-eye picture, in one submission.
//! A second picture has sampled points and their neighbourhoods.
//!
//! `cargo run --release --example lidar -- FRAME.bin`

mod backbone;
mod neighbourhoods;
mod networks;
#[path = "../saved/mod.rs"]
mod saved;
mod weights;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyops::ndarray::{Array2, Array4, Axis, s};
use anyops::{Device, Float, Recording, SparseTensor, Tensor, VoxelizeOptions, f16};
use anyops_synthetic::Generator;
use clap::Parser;
use image::{ImageFormat, Rgb, RgbImage};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use crate::backbone::{DeviceStage, SPATIAL_SHAPE};
use crate::neighbourhoods::{KEYPOINTS, Neighbourhoods, RADIUS};
use crate::networks::{Network, Result, Stage};

/// The largest difference from the reference that counts as equal, as a share of the largest value.
const TOLERANCE: f32 = 1e-5;
/// The same for `--half`, where every layer rounds to 11 bits and the reference does not.
const HALF_TOLERANCE: f32 = 1e-2;
const PIXELS_PER_CELL: usize = 4;

/// Takes LiDAR frames through voxels and a sparse backbone to a bird's-eye picture.
#[derive(Parser)]
struct Arguments {
    /// KITTI .bin or nuScenes .pcd.bin files, which make one batch; without any, a generated street
    frames: Vec<PathBuf>,
    /// The backbone
    #[arg(long, value_enum, default_value_t = Network::Second)]
    network: Network,
    /// Run its layers in f16
    #[arg(long)]
    half: bool,
    /// Also save the bird's-eye map as safetensors, under the name "map"
    #[arg(long, value_name = "FILE")]
    map: Option<PathBuf>,
    /// The backbone's state dict as safetensors; without one, seeded random weights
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
    let read = |path: &PathBuf| backbone::read_points(path, arguments.columns.map(usize::from));
    let mut frames = arguments.frames.iter().map(read).collect::<Result<Vec<_>>>()?;
    let mut source = arguments.frames.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
    if frames.is_empty() {
        (frames, source) = (vec![Generator::new(0).street(320)], "a generated street".into());
    }
    let (stages, origin) = match &arguments.weights {
        Some(path) => (weights::read_stages(path, arguments.network)?, format!("from {}", path.display())),
        None => (arguments.network.random_stages()?, "random, from a fixed seed".into()),
    };
    // A fifth feature is the time since the frame.
    let features = stages[0].layers[0].weight.dim().4;
    for frame in &mut frames {
        *frame = Array2::from_shape_fn((frame.nrows(), features), |cell| frame.get(cell).copied().unwrap_or_default());
    }
    let device = Device::shared()?;
    let caveat = if device.adapter().is_software() { ", in software: its times say nothing about a GPU" } else { "" };
    let points: usize = frames.iter().map(|frame| frame.nrows()).sum();
    println!("Points:  {points} from {source}\nWeights: {origin}\nDevice:  {}{caveat}\n", device.adapter());

    let grid = backbone::voxel_grid(arguments.max_voxels.unwrap_or(usize::MAX));
    let (map, tolerance) = match arguments.half {
        true => (run_on_device::<f16>(&device, &frames, &grid, &stages)?, HALF_TOLERANCE),
        false => (run_on_device::<f32>(&device, &frames, &grid, &stages)?, TOLERANCE),
    };
    save(&draw(&map), &arguments.out)?;
    if let Some(path) = &arguments.map {
        let bytes: Vec<_> = map.iter().flat_map(|value| value.to_le_bytes()).collect();
        let tensor = TensorView::new(Dtype::F32, map.shape().to_vec(), &bytes)?;
        let saved = std::fs::write(path, safetensors::serialize([("map", tensor)], None)?);
        saved.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    compare(&map, &backbone::run_on_cpu(&frames, &grid, &stages)?, tolerance)?;

    let positions = frames[0].slice(s![.., ..3]);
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

fn run_on_device<T: Float>(
    device: &Device,
    frames: &[Array2<f32>],
    grid: &VoxelizeOptions,
    stages: &[Stage],
) -> Result<Array4<f32>> {
    let frames = frames.iter().map(|frame| device.upload(frame)).collect::<anyops::Result<Vec<_>>>()?;
    let stages = backbone::upload::<T>(device, stages)?;
    show_stages(device, &frames, grid, &stages)?;
    let (map, time) = timed(device, || backbone::run(device, &frames, grid, &stages))?;
    println!("From points to the dense map in one submission: {time:.3} ms");
    Ok(map.download_as()?)
}

/// Runs each stage in a submission of its own, to time it.
fn show_stages<T: Float>(
    device: &Device,
    frames: &[Tensor<f32>],
    grid: &VoxelizeOptions,
    stages: &[DeviceStage<T>],
) -> Result<()> {
    println!("{:14} {:>6} {:>8} {:>8}  {:17} {:>8}", "stage", "layers", "rows", "channels", "grid", "wall ms");
    let show = |name: &str, layers: usize, shape: &[usize], grid: &[usize], time: f64| {
        println!("{name:14} {layers:6} {:8} {:8}  {:17} {time:8.3}", shape[0], shape[1], format!("{grid:?}"));
    };
    let (voxels, time) = timed_recording(device, |recording| {
        let voxels = backbone::record_voxels(recording, frames, grid)?;
        Ok(SparseTensor::new(voxels.sites, recording.cast::<T>(&voxels.features)?))
    })?;
    show("voxels", 0, &voxels.features.shape(), &SPATIAL_SHAPE, time);
    stages.chunks(1).try_fold(voxels.clone(), |input, stage| -> Result<_> {
        let (output, time) = timed_recording(device, |recording| backbone::record_stages(recording, &input, stage))?;
        show(&stage[0].name, stage[0].layers.len(), &output.features.shape(), output.sites.spatial_shape(), time);
        Ok(output)
    })?;

    let (sites, kernel) = (voxels.sites.download()?, stages[0].kernel.clone());
    let pairs = device.indice_pairs(sites.coords(), frames.len(), &SPATIAL_SHAPE, kernel)?;
    println!("\nSubmanifold pairs among the voxels: {}", pairs.pair_counts.sum());
    let (_, time) = timed_recording(device, |recording| backbone::record_stages(recording, &voxels, stages))?;
    let layers: usize = stages.iter().map(|stage| stage.layers.len()).sum();
    println!("The {layers} layers and their maps in one submission: {time:.3} ms");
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

fn compare(map: &Array4<f32>, reference: &Array4<f32>, tolerance: f32) -> Result<()> {
    let largest = |values: &Array4<f32>| values.iter().map(|value| value.abs()).max_by(f32::total_cmp).unwrap_or(0.0);
    let (difference, size) = (largest(&(map - reference)), largest(reference));
    let figures = format!("the largest difference is {difference:.1e}, in values up to {size:.1e}");
    if difference <= tolerance * size {
        println!("The map equals the CPU reference's: {figures}");
        return Ok(());
    }
    Err(format!("the map differs from the CPU reference's: {figures}").into())
}

/// The strength of each cell's features, seen from above with the car at the bottom. The frames stand side by side.
fn draw(map: &Array4<f32>) -> RgbImage {
    let (frames, _, across, ahead) = map.dim();
    let strength = map.pow2().sum_axis(Axis(1)).powf(0.25);
    let strongest = strength.fold(f32::MIN_POSITIVE, |most, &value| most.max(value));
    let [width, height] = [frames * across, ahead].map(|cells| (cells * PIXELS_PER_CELL) as u32);
    RgbImage::from_fn(width, height, |column, row| {
        let [column, row] = [column, row].map(|pixel| pixel as usize / PIXELS_PER_CELL);
        let cell = [column / across, across - 1 - column % across, ahead - 1 - row];
        // Black, through red and yellow, to white.
        Rgb([0.0, 1.0, 2.0].map(|start| (255.0 * (3.0 * strength[cell] / strongest - start)) as u8))
    })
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
