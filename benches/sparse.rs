//! Wall times of the sparse ops, with their inputs on the device.
//!
//! They run on a generated street, or on the KITTI `.bin` file that `ANYOPS_LIDAR_FRAME` names.

#[expect(dead_code, reason = "only the example runs the references")]
#[path = "../examples/lidar/backbone.rs"]
mod backbone;
#[expect(dead_code, reason = "only the example has a choice of networks")]
#[path = "../examples/lidar/networks.rs"]
mod networks;

use anyops::ndarray::Array2;
use anyops::{ConvKind, ConvOptions, Device, Float, PairsOptions, Recording, Sites, SparseTensor, Tensor, f16};
use anyops_synthetic::Generator;
use criterion::Criterion;

use crate::backbone::SPATIAL_SHAPE;
use crate::networks::{Network, Result};

const BATCH: usize = 8;
const CHANNELS: usize = 64;

struct Bench {
    criterion: Criterion,
    device: Device,
}

impl Bench {
    fn time<T>(&mut self, name: &str, op: impl Fn(&mut Recording) -> Result<T>) {
        self.criterion.bench_function(name, |bencher| bencher.iter(|| run(&self.device, &op).expect(name)));
    }

    /// Each layer on a batch of frames. Forward includes making the map, as spconv's first layer of a key does.
    fn layers<T: Float>(&mut self, dtype: &str, sites: &Sites<Tensor<i32>>, narrow: fn(f32) -> T) -> Result<()> {
        let (device, mut generator) = (self.device.clone(), Generator::new(1));
        let mut noise = |shape: &[usize]| device.upload(&generator.noise(shape).mapv(narrow));
        let input = SparseTensor::new(sites.clone(), noise(&[sites.coords().shape()[0], CHANNELS])?);
        let weight = noise(&[CHANNELS, 3, 3, 3, CHANNELS])?;
        for (kind, kernel) in kernels() {
            self.time(&format!("sparse_conv/{kind}/{dtype}"), |recording| {
                let map = recording.site_map(sites, kernel.clone())?;
                Ok(recording.sparse_conv(&input, &map, &weight, ConvOptions::new())?)
            });
            let map = run(&device, |recording| Ok(recording.site_map(sites, kernel.clone())?))?;
            let grad_output = noise(&[map.output_sites().coords().shape()[0], CHANNELS])?;
            self.time(&format!("sparse_conv_backward/{kind}/{dtype}"), |recording| {
                Ok(recording.sparse_conv_backward(&grad_output, &input, &map, &weight)?)
            });
            self.time(&format!("sparse_max_pool/{kind}/{dtype}"), |recording| {
                Ok(recording.sparse_max_pool(&input, &map)?)
            });
            self.time(&format!("sparse_max_pool_backward/{kind}/{dtype}"), |recording| {
                Ok(recording.sparse_max_pool_backward(&grad_output, &input, &map)?)
            });
        }
        Ok(())
    }
}

fn run<T>(device: &Device, op: impl Fn(&mut Recording) -> Result<T>) -> Result<T> {
    let mut recording = device.record();
    let output = op(&mut recording)?;
    recording.finish()?;
    Ok(output)
}

fn kernels() -> [(&'static str, PairsOptions); 2] {
    [
        ("same", PairsOptions::new(ConvKind::Submanifold, [3; 3])),
        ("down", PairsOptions::new(ConvKind::Regular, [3; 3]).stride([2; 3]).padding([1; 3])),
    ]
}

/// A batch of copies of one frame's sites.
fn batch_of(frame: &Sites) -> Sites {
    let rows = frame.coords().nrows();
    let coord = |(row, axis)| if axis == 0 { (row / rows) as i32 } else { frame.coords()[[row % rows, axis]] };
    Sites::new(Array2::from_shape_fn((BATCH * rows, 4), coord), BATCH, SPATIAL_SHAPE)
}

fn main() -> Result<()> {
    let points = match std::env::var_os("ANYOPS_LIDAR_FRAME") {
        Some(path) => backbone::read_points(path.as_ref(), None)?,
        None => Generator::new(0).street(320),
    };
    let device = Device::shared()?;
    let mut bench = Bench { criterion: Criterion::default().configure_from_args(), device: device.clone() };
    let (points, grid) = ([device.upload(&points)?], backbone::voxel_grid(40_000));
    let stages = backbone::upload::<f32>(&device, &Network::Second.random_stages()?)?;

    bench.time("voxelize", |recording| backbone::record_voxels(recording, &points, &grid));
    let voxels = run(&device, |recording| backbone::record_voxels(recording, &points, &grid))?;
    bench.time("backbone", |recording| backbone::record_stages(recording, &voxels, &stages));
    let output = run(&device, |recording| backbone::record_stages(recording, &voxels, &stages))?;
    bench.time("sparse_to_dense", |recording| Ok(recording.sparse_to_dense(&output)?));
    let dense = run(&device, |recording| Ok(recording.sparse_to_dense(&output)?))?;
    bench.time("dense_to_sparse", |recording| Ok(recording.dense_to_sparse(&dense)?));

    let sites = device.upload_sites(&batch_of(&voxels.sites.download()?))?;
    for (kind, kernel) in kernels() {
        bench.time(&format!("indice_pairs/{kind}"), |recording| {
            Ok(recording.indice_pairs(sites.coords(), BATCH, &SPATIAL_SHAPE, kernel.clone())?)
        });
    }
    bench.layers("f32", &sites, |value| value)?;
    bench.layers("f16", &sites, f16::from_f32)?;
    bench.criterion.final_summary();
    Ok(())
}
