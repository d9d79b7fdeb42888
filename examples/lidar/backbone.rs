//! SECOND's voxel grid for KITTI, and its sparse backbone SpMiddleFHD.

use std::error::Error;
use std::path::Path;

use anyops::ndarray::{Array1, Array2, Array5, ArrayD};
use anyops::{
    ConvKind, ConvOptions, Device, PairsOptions, Recording, Sites, SparseArray, SparseTensor, Tensor, VoxelizeOptions,
    cpu,
};
use anyops_synthetic::Generator;

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The voxel grid, with one spare layer along z.
pub const SPATIAL_SHAPE: [usize; 3] = [41, 1600, 1408];

pub fn voxel_grid(max_voxels: usize) -> VoxelizeOptions {
    VoxelizeOptions::new([0.05, 0.05, 0.1], [0.0, -40.0, -3.0, 70.4, 40.0, 1.0], 5, max_voxels)
}

/// Reads rows of `columns` little-endian f32, and keeps x, y, z and reflectance. By default a file named `*.pcd.bin` is
/// nuScenes's, with five columns and a reflectance of up to 255, and any other is KITTI's, with four.
pub fn read_points(path: &Path, columns: Option<usize>) -> Result<Array2<f32>> {
    let name = path.display();
    let is_nuscenes = name.to_string().to_lowercase().ends_with(".pcd.bin");
    let columns = columns.unwrap_or(if is_nuscenes { 5 } else { 4 });
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {name}: {error}"))?;
    let (values, rest) = bytes.as_chunks();
    if !rest.is_empty() || !values.len().is_multiple_of(columns) {
        return Err(format!("the {} bytes of {name} are not rows of {columns} f32: see --columns", bytes.len()).into());
    }
    Ok(Array2::from_shape_fn((values.len() / columns, 4), |(row, column)| {
        let value = if column < columns { f32::from_le_bytes(values[row * columns + column]) } else { 0.0 };
        if is_nuscenes && column == 3 { value / 255.0 } else { value }
    }))
}

/// A convolution, with its batch norm folded into a scale and a bias. A ReLU follows.
pub struct Layer<Weight = Array5<f32>, Vector = Array1<f32>> {
    pub weight: Weight,
    pub scale: Vector,
    pub bias: Vector,
}

impl Layer {
    /// `shape` is `[Cout, *kernel_size, Cin]`.
    pub fn random(generator: &mut Generator, shape: [usize; 5]) -> Self {
        // About a quarter of a kernel's taps meet a voxel. This keeps the features' size level from layer to layer.
        let gain = (24.0 / shape[1..].iter().product::<usize>() as f32).sqrt();
        let mut vector = || generator.noise(shape[0]) * 0.1;
        Self { scale: vector() + 0.8, bias: vector(), weight: generator.noise(shape) * gain }
    }
}

/// Layers that share one map.
pub struct Stage<L = Layer> {
    pub name: &'static str,
    pub kernel: PairsOptions,
    pub layers: Vec<L>,
}

pub type DeviceStage = Stage<Layer<Tensor<f32>, Tensor<f32>>>;

/// The 14 layers, each of which `make_layer` makes from its position and the shape of its weight.
pub fn stages(mut make_layer: impl FnMut(usize, [usize; 5]) -> Result<Layer>) -> Result<Vec<Stage>> {
    let same = || ([3; 3], PairsOptions::new(ConvKind::Submanifold, [3; 3]));
    let down = |size: [usize; 3], stride, padding| {
        (size, PairsOptions::new(ConvKind::Regular, size).stride(stride).padding(padding))
    };
    let plan: [(_, _, &[usize]); 8] = [
        ("submanifold 0", same(), &[4, 16, 16]),
        ("strided 1", down([3; 3], [2; 3], [1; 3]), &[16, 32]),
        ("submanifold 1", same(), &[32; 3]),
        ("strided 2", down([3; 3], [2; 3], [1; 3]), &[32, 64]),
        ("submanifold 2", same(), &[64; 4]),
        ("strided 3", down([3; 3], [2; 3], [0, 1, 1]), &[64; 2]),
        ("submanifold 3", same(), &[64; 4]),
        ("strided 4", down([3, 1, 1], [2, 1, 1], [0; 3]), &[64; 2]),
    ];
    let mut positions = 0..;
    let stages = plan.into_iter().map(|(name, ([z, y, x], kernel), channels)| {
        let layers = channels
            .windows(2)
            .zip(&mut positions)
            .map(|(ends, position)| make_layer(position, [ends[1], z, y, x, ends[0]]));
        Ok(Stage { name, kernel, layers: layers.collect::<Result<_>>()? })
    });
    stages.collect()
}

pub fn random_stages() -> Result<Vec<Stage>> {
    let mut generator = Generator::new(0);
    stages(|_, shape| Ok(Layer::random(&mut generator, shape)))
}

impl Stage {
    pub fn upload(&self, device: &Device) -> Result<DeviceStage> {
        let upload = |layer: &Layer| {
            Ok(Layer {
                weight: device.upload(&layer.weight)?,
                scale: device.upload(&layer.scale)?,
                bias: device.upload(&layer.bias)?,
            })
        };
        Ok(Stage {
            name: self.name,
            kernel: self.kernel.clone(),
            layers: self.layers.iter().map(upload).collect::<Result<_>>()?,
        })
    }
}

impl DeviceStage {
    pub fn record(&self, recording: &mut Recording, input: &SparseTensor<f32>) -> Result<SparseTensor<f32>> {
        let map = recording.site_map(&input.sites, self.kernel.clone())?;
        self.layers.iter().try_fold(input.clone(), |input, layer| {
            let options = ConvOptions::new().scale(&layer.scale).bias(&layer.bias).relu(true);
            Ok(recording.sparse_conv(&input, &map, &layer.weight, options)?)
        })
    }
}

/// Each voxel's feature is the mean of its points.
pub fn record_voxels(
    recording: &mut Recording,
    points: &Tensor<f32>,
    grid: &VoxelizeOptions,
) -> Result<SparseTensor<f32>> {
    let voxels = recording.voxelize(points, grid.clone())?;
    Ok(SparseTensor::new(Sites::new(voxels.site_coords, 1, SPATIAL_SHAPE), voxels.means))
}

pub fn record_stages(
    recording: &mut Recording,
    voxels: &SparseTensor<f32>,
    stages: &[DeviceStage],
) -> Result<SparseTensor<f32>> {
    stages.iter().try_fold(voxels.clone(), |input, stage| stage.record(recording, &input))
}

/// From points to the `[1, 64, 2, 200, 176]` map, in one submission.
pub fn run(
    device: &Device,
    points: &Tensor<f32>,
    grid: &VoxelizeOptions,
    stages: &[DeviceStage],
) -> Result<Tensor<f32>> {
    let mut recording = device.record();
    let voxels = record_voxels(&mut recording, points, grid)?;
    let output = record_stages(&mut recording, &voxels, stages)?;
    let map = recording.sparse_to_dense(&output)?;
    recording.finish()?;
    Ok(map)
}

/// [`run`], by the references.
pub fn run_on_cpu(points: &Array2<f32>, grid: &VoxelizeOptions, stages: &[Stage]) -> Result<ArrayD<f32>> {
    let voxels = cpu::voxelize(points, grid.clone())?;
    let mut sparse = SparseArray::new(Sites::new(voxels.site_coords, 1, SPATIAL_SHAPE), voxels.means);
    for stage in stages {
        let map = cpu::site_map(&sparse.sites, stage.kernel.clone())?;
        for layer in &stage.layers {
            let options = ConvOptions::new().scale(&layer.scale).bias(&layer.bias).relu(true);
            sparse = cpu::sparse_conv(&sparse, &map, &layer.weight, options)?;
        }
    }
    Ok(cpu::sparse_to_dense(&sparse)?)
}
