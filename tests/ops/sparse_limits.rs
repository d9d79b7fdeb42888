//! The sparse and correlation ops refuse a call past a limit before they upload or allocate anything.

use anyops::ConvKind::{Regular, Submanifold, Transposed};
use anyops::CorrelationMethod::{OnDemand, Volume};
use anyops::ndarray::{Array2, ArrayView, Dimension, IntoDimension, ShapeBuilder};
use anyops::{
    ConvOptions, CorrelationOptions, Device, DeviceOptions, Error, ErrorKind, PairsOptions, Sites, SparseArray,
    VoxelizeOptions, cpu,
};

use crate::common::open;
use crate::sparse_common::{down, same, sites};

/// Zeros of any shape, in no memory.
fn zeros<D: Dimension>(shape: impl IntoDimension<Dim = D>) -> ArrayView<'static, f32, D> {
    let shape = shape.into_dimension();
    let strides = D::zeros(shape.ndim());
    ArrayView::from_shape(shape.strides(strides), &[0.0]).unwrap()
}

struct Witness {
    device: Device,
    peak: u64,
}

impl Witness {
    fn new() -> Self {
        Self { device: open(DeviceOptions::new().max_buffer_bytes(1 << 20)), peak: 0 }
    }

    /// Leaves what the device holds now out of the count.
    fn start(&mut self) {
        self.peak = self.device.memory_use().peak;
    }

    #[track_caller]
    fn sees<T>(&self, result: Result<T, Error>, words: &str) {
        let error = result.map(drop).unwrap_err();
        assert!(error.kind() == ErrorKind::TooLarge && error.to_string().contains(words), "{error:?}");
        assert_eq!(self.device.memory_use().peak, self.peak, "memory was taken before {error:?}");
    }
}

#[test]
fn points_and_sites() {
    let witness = Witness::new();
    let device = &witness.device;
    let grid = |points, voxels| VoxelizeOptions::new([1.0; 3], [0.0, 0.0, 0.0, 9.0, 9.0, 9.0], points, voxels);
    witness.sees(device.voxelize(&zeros(((1 << 24) + 1, 3)), grid(1, 1)), "rows in points");
    witness.sees(device.voxelize(&zeros((60_000, 4)), grid(1 << 15, 60_000)), "max_voxels");
    witness.sees(device.voxelize(&zeros((70_000, 3)), grid(1, 1)), "points");

    let huge = |rows, axes: usize| Sites::new(Array2::zeros((rows, 1 + axes)), 1, vec![1 << 20; axes]);
    for (sites, kernel, words) in [
        (huge(70_000, 3), same(), "bytes of coords"),
        (huge(20_000, 3), down(), "this sparse"),
        (huge(60_000, 3), PairsOptions::new(Transposed, [9; 3]), "this sparse"),
        (huge(2000, 2), PairsOptions::new(Submanifold, [1001; 2]), "kernel_size"),
    ] {
        witness.sees(device.indice_pairs(sites.coords(), 1, sites.spatial_shape(), kernel.clone()), words);
        witness.sees(device.site_map(&sites, kernel), words);
    }
    witness.sees(device.site_map(&huge(1, 1), PairsOptions::new(Transposed, [100_000])), "output sites");
}

#[test]
fn dense_conversions() {
    let witness = Witness::new();
    let (device, input) = (&witness.device, SparseArray::new(sites(9, [4096; 3]), Array2::<f32>::zeros((9, 4))));
    witness.sees(device.sparse_to_dense(&input), "spatial_shape");
    witness.sees(device.dense_to_sparse_backward(&input.features, &input.sites), "spatial_shape");
    witness.sees(device.sparse_to_dense_backward(&zeros((2, 4, 4096, 4096, 4096)), &input.sites), "spatial_shape");
    witness.sees(device.dense_to_sparse(&zeros((2, 1, 1 << 30))), "cells in dense");
    witness.sees(device.dense_to_sparse(&zeros((1, 1, 1 << 24))), "bitmap");
    witness.sees(device.dense_to_sparse(&zeros((1, 8193, 9))), "channels");
}

#[test]
fn layers() {
    let mut witness = Witness::new();
    let (device, sites) = (witness.device.clone(), sites(9, [5, 6, 7]));
    let (map, on_cpu) = (device.site_map(&sites, same()).unwrap(), cpu::site_map(&sites, same()).unwrap());
    witness.start();
    let input = |channels| SparseArray::new(sites.clone(), Array2::<f32>::zeros((9, channels)));
    let none = ConvOptions::new;
    for (shape, words) in [([8193, 64], "channels"), ([64, 8193], "channels"), ([8192, 8192], "weight in f32")] {
        let (input, weight) = (input(shape[1]), zeros((shape[0], 3, 3, 3, shape[1])));
        witness.sees(device.sparse_conv(&input, &map, &weight, none()), words);
        witness.sees(device.sparse_conv_backward(&zeros((9, shape[0])), &input, &map, &weight), words);
    }
    witness.sees(device.sparse_max_pool(&input(8193), &map), "channels");
    witness.sees(device.sparse_max_pool_backward(&zeros((9, 1 << 40)), &input(4), &map), "channels");
    witness.sees(cpu::sparse_max_pool_backward(&zeros((9, 1 << 40)), &input(4), &on_cpu), "channels");

    let on_cpu = cpu::site_map(&sites, PairsOptions::new(Regular, [5; 3])).unwrap();
    witness.sees(cpu::sparse_conv(&input(8192), &on_cpu, &zeros((8192, 5, 5, 5, 8192)), none()), "weight");
}

#[test]
fn lookups() {
    let witness = Witness::new();
    let device = &witness.device;
    let lookup = |[b, y, x, h, w]: [usize; 5], radius: usize| {
        device.correlation_lookup(&[zeros([b, y, x, h, w])], &zeros([b, 2, y, x]), radius)
    };
    witness.sees(lookup([1, 9, 9, 9, 9], 1 << 20), "radius");
    witness.sees(lookup([1, 9, 9, 600, 600], 1), "one plane");
    witness.sees(lookup([1, 400, 400, 1, 1], 1), "one image of coords");
    witness.sees(lookup([100, 300, 300, 300, 300], 0), "volume.0");

    let backward = |plane, radius: usize| {
        let grad_output = zeros([1, (2 * radius + 1).pow(2), 9, 9]);
        device.correlation_lookup_backward(&grad_output, &[plane], &zeros([1, 2, 9, 9]), radius)
    };
    witness.sees(backward([1 << 20; 2], 1), "planes");
    witness.sees(backward([600; 2], 1), "one plane");
    witness.sees(backward([9; 2], 300), "windows");
}

#[test]
fn correlations() {
    let witness = Witness::new();
    let (device, coords, options) = (&witness.device, zeros([1, 2, 9, 9]), CorrelationOptions::new(0, 1));
    let small = |channels| zeros([1, channels, 9, 9]);
    for (fmap1, fmap2, options, words) in [
        (small(16_385), small(16_385), options.clone(), "channels"),
        (small(4000), small(4000), options.clone(), "one frame of fmap1"),
        (small(4), zeros([1, 4, 300, 300]), options.clone(), "one frame of fmap2"),
        (zeros([1 << 40, 4, 9, 9]), small(4), options.clone().frames([0], [0]), "fmap1"),
        (small(4), small(4), CorrelationOptions::new(1025, 1), "radius"),
    ] {
        witness.sees(device.correlation(&fmap1, &fmap2, &coords, options.clone()), words);
        witness.sees(device.correlation_pyramid(&fmap1, &fmap2, options.clone()), words);
        witness.sees(device.correlation_backward(&small(1), &fmap1, &fmap2, &coords, options), words);
    }
    let wide = CorrelationOptions::new(300, 1).method(OnDemand);
    witness.sees(device.correlation(&small(1), &small(1), &coords, wide), "windows");
    let frame = zeros([1, 1, 300, 300]);
    witness.sees(device.correlation_pyramid(&frame, &frame, options.clone().method(Volume)), "method volume");
    witness.sees(device.correlation_backward(&small(1), &small(1), &frame, &coords, options), "four channels");
}
