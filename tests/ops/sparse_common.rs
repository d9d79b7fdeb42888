//! Inputs and dense oracles for the tests of the sparse layers.

use anyops::ConvKind::{Regular, Submanifold, Transposed};
use anyops::ndarray::{Array, Array2, Dimension, IntoDimension};
use anyops::{Device, PairsOptions, SiteMap, Sites, SparseArray, cpu};
use anyops_synthetic::Generator;

use crate::common::Feature;

pub fn same() -> PairsOptions {
    PairsOptions::new(Submanifold, [3; 3])
}

pub fn down() -> PairsOptions {
    PairsOptions::new(Regular, [3; 3]).stride([2; 3]).padding([1; 3])
}

pub fn up() -> PairsOptions {
    PairsOptions::new(Transposed, [3; 3]).stride([2; 3]).padding([1; 3])
}

pub fn sites(count: usize, shape: [usize; 3]) -> Sites {
    Sites::new(Generator::new(count as u64).voxels(count, 2, &shape), 2, shape)
}

/// Eighths in `-1..=1`. Sums of their products are exact in f32, so any order of adding them gives the same.
pub fn eighths<T: Feature, D: Dimension>(seed: u64, shape: impl IntoDimension<Dim = D>) -> Array<T, D> {
    Generator::new(seed).noise(shape).mapv(|value| T::from_f32((value * 8.0).round() / 8.0))
}

pub fn rows_for<T: Feature>(seed: u64, sites: &Sites, channels: usize) -> Array2<T> {
    eighths(seed, (sites.coords().nrows(), channels))
}

/// One map, on a device and on the host.
pub struct Maps<'a> {
    pub device: &'a Device,
    pub on_device: SiteMap,
    pub on_cpu: cpu::SiteMap,
}

impl<'a> Maps<'a> {
    pub fn new(device: &'a Device, sites: &Sites, kernel: PairsOptions) -> Self {
        let on_device = device.site_map(sites, kernel.clone()).unwrap();
        Self { device, on_device, on_cpu: cpu::site_map(sites, kernel).unwrap() }
    }

    pub fn inverse(&self) -> Self {
        Self { device: self.device, on_device: self.on_device.inverse(), on_cpu: self.on_cpu.inverse() }
    }

    pub fn input<T: Feature>(&self, channels: usize) -> SparseArray<T> {
        SparseArray::new(self.on_cpu.input_sites().clone(), rows_for(1, self.on_cpu.input_sites(), channels))
    }
}

/// Each tap of the kernel of [`down`] at a cell of its output, with the cell of the input that it reads.
pub fn window(cell: [usize; 3], shape: &[usize]) -> Vec<([usize; 3], [usize; 3])> {
    let taps = (0..27).map(|offset| [offset / 9, offset / 3 % 3, offset % 3]);
    let cells = taps.map(|tap| (tap, [0, 1, 2].map(|axis| (2 * cell[axis] + tap[axis]).wrapping_sub(1))));
    cells.filter(|(_, read)| read.iter().zip(shape).all(|(at, size)| at < size)).collect()
}
