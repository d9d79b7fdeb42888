//! The layers of two sparse backbones, and their names in a checkpoint.

use std::error::Error;

use anyops::ndarray::{Array1, Array5};
use anyops::{ConvKind, PairsOptions};
use anyops_synthetic::Generator;

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Network {
    /// second.pytorch's SpMiddleFHD
    Second,
    /// OpenPCDet's VoxelResBackBone8x
    Centerpoint,
}

/// A layer before it has parameters.
pub struct Plan {
    /// The modules' names.
    pub conv: String,
    pub norm: String,
    /// `[Cout, *kernel_size, Cin]`.
    pub shape: [usize; 5],
    pub ends_block: bool,
}

/// A convolution, with its batch norm folded into a scale and a bias. A ReLU follows.
pub struct Layer<Weight = Array5<f32>, Vector = Array1<f32>> {
    pub weight: Weight,
    pub scale: Vector,
    pub bias: Vector,
    /// Whether the input of the layer before it is added.
    pub ends_block: bool,
}

impl Layer {
    pub fn random(generator: &mut Generator, plan: &Plan) -> Self {
        // About a quarter of a kernel's taps meet a voxel. This keeps the features' size level from layer to layer.
        let gain = (24.0 / plan.shape[1..].iter().product::<usize>() as f32).sqrt();
        let mut vector = || generator.noise(plan.shape[0]) * 0.1;
        let (scale, bias) = (vector() + if plan.ends_block { 0.3 } else { 0.8 }, vector());
        Self { scale, bias, weight: generator.noise(plan.shape) * gain, ends_block: plan.ends_block }
    }
}

/// Layers that share one map.
pub struct Stage<L = Layer> {
    pub name: String,
    pub kernel: PairsOptions,
    pub layers: Vec<L>,
}

impl<L> Stage<L> {
    pub fn map<M>(&self, each: impl FnMut(&L) -> Result<M>) -> Result<Stage<M>> {
        let layers = self.layers.iter().map(each).collect::<Result<_>>()?;
        Ok(Stage { name: self.name.clone(), kernel: self.kernel.clone(), layers })
    }
}

impl Network {
    /// `features` is the number that a point has.
    pub fn plans(self, features: usize) -> Vec<Stage<Plan>> {
        // The channels that each stage ends with, and its number of layers. Submanifold and strided ones take turns.
        let stages = match self {
            Self::Second => [(16, 2), (32, 1), (32, 2), (64, 1), (64, 3), (64, 1), (64, 3), (64, 1)],
            Self::Centerpoint => [(16, 5), (32, 1), (32, 4), (64, 1), (64, 4), (128, 1), (128, 4), (128, 1)],
        };
        let (mut channels, mut position) = (features, 0);
        let stage = |(stage, (out_channels, count)): (usize, (usize, usize))| {
            let size @ [z, y, x] = if stage == 7 { [3, 1, 1] } else { [3; 3] };
            let down = |stride: [usize; 3], padding: [usize; 3]| {
                ("strided", PairsOptions::new(ConvKind::Regular, size).stride(stride).padding(padding))
            };
            let (kind, kernel) = match stage {
                1 | 3 => down([2; 3], [1; 3]),
                5 => down([2; 3], [0, 1, 1]),
                7 => down([2, 1, 1], [0; 3]),
                _ => ("submanifold", PairsOptions::new(ConvKind::Submanifold, size)),
            };
            let layer = |layer| {
                let (conv, norm) = self.names(stage, layer, position);
                position += 1;
                let shape = [out_channels, z, y, x, std::mem::replace(&mut channels, out_channels)];
                Plan { ends_block: norm.ends_with("bn2"), conv, norm, shape }
            };
            Stage { name: format!("{kind} {}", stage.div_ceil(2)), kernel, layers: (0..count).map(layer).collect() }
        };
        stages.into_iter().enumerate().map(stage).collect()
    }

    fn names(self, stage: usize, layer: usize, position: usize) -> (String, String) {
        let in_turn = |module: &str, first: usize| (format!("{module}.{first}"), format!("{module}.{}", first + 1));
        let level = stage.div_ceil(2) + 1;
        match (self, stage, layer) {
            (Self::Second, ..) => in_turn("middle_conv", 3 * position),
            (_, 0, 0) => in_turn("conv_input", 0),
            (_, 7, _) => in_turn("conv_out", 0),
            (_, 1 | 3 | 5, _) => in_turn(&format!("conv{level}.0"), 0),
            _ => {
                // After the first level, the strided layer takes the place of block 0.
                let index = if stage == 0 { layer - 1 } else { layer + 2 };
                let (block, half) = (format!("conv{level}.{}", index / 2), index % 2 + 1);
                (format!("{block}.conv{half}"), format!("{block}.bn{half}"))
            }
        }
    }

    pub fn random_stages(self) -> Result<Vec<Stage>> {
        let mut generator = Generator::new(0);
        self.plans(4).iter().map(|stage| stage.map(|plan| Ok(Layer::random(&mut generator, plan)))).collect()
    }
}
