mod cholesky;
pub mod cpu;
pub mod description;
mod gpu;
mod problem;

use ndarray::{Array2, Array3, ArrayRef1, ArrayRef2, ArrayRef3, ArrayRef4};

use super::on_device::shapes;
use crate::error::Result;
use crate::runtime::{Device, Recording};
use crate::tensor::Tensor;
use problem::{Problem, Shapes};

/// The options of [`Device::bundle_adjust`].
#[derive(Clone, Debug, PartialEq)]
pub struct BundleOptions {
    t0: usize,
    t1: Option<usize>,
    iterations: usize,
    lm: f32,
    ep: f32,
    motion_only: bool,
}

impl BundleOptions {
    /// The defaults, which are those of DROID-SLAM's front end.
    pub fn new() -> Self {
        Self { t0: 1, t1: None, iterations: 2, lm: 1e-4, ep: 0.1, motion_only: false }
    }

    /// The first free pose. The default is 1.
    pub fn t0(self, t0: usize) -> Self {
        Self { t0, ..self }
    }

    /// One past the last free pose. No edge may reach it. The default is one past the largest index of the edges.
    pub fn t1(self, t1: usize) -> Self {
        Self { t1: Some(t1), ..self }
    }

    /// How many steps to take. The default is 2.
    pub fn iterations(self, iterations: usize) -> Self {
        Self { iterations, ..self }
    }

    /// The part of itself that is added to the diagonal of the poses' system. The default is 1e-4.
    pub fn lm(self, lm: f32) -> Self {
        Self { lm, ..self }
    }

    /// The number that is added to that diagonal. The default is 0.1.
    pub fn ep(self, ep: f32) -> Self {
        Self { ep, ..self }
    }

    /// Keeps the depths as they are. `eta` is then not read. The default is false.
    pub fn motion_only(self, motion_only: bool) -> Self {
        Self { motion_only, ..self }
    }
}

impl Default for BundleOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// What [`Device::bundle_adjust`] finds. From [`Recording::bundle_adjust`] the fields are tensors.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BundleOutput<Poses = Array2<f32>, Maps = Array3<f32>> {
    /// All the poses, of which the free ones have moved.
    pub poses: Poses,
    /// All the inverse depths, of which those of the depth frames have moved. They may have turned negative.
    pub disps: Maps,
    /// `[t1 - t0, 6]`: the last step of each free pose, translation first. It is zero if that solve failed.
    pub pose_step: Poses,
    /// `[K, H, W]`: the last step of each depth frame. There is none with `motion_only`.
    pub disp_step: Option<Maps>,
}

/// What [`Recording::bundle_adjust`] gives.
pub type BundleTensors = BundleOutput<Tensor<f32>, Tensor<f32>>;

impl Device {
    /// Dense bundle adjustment, as in DROID-SLAM: damped Gauss-Newton steps that move poses and inverse depths until
    /// [`reproject`](Self::reproject), whose arguments come first, gives `targets`.
    ///
    /// `targets` and `weights` are `[E, 2, H, W]`, x first. An edge from a frame to itself is a stereo pair, whose
    /// second camera is 0.1 to the right. The poses from `t0` to before `t1` are *free*. The `K` *depth frames* are the
    /// free ones and all in `ii`, in ascending order. `eta` damps their steps, and is `[K, H, W]` or `[1, H, W]`.
    /// Where `sensor_disps`, shaped like `disps`, is above 0, it draws the depth toward itself instead.
    ///
    /// Edges may come in any order, and repeats count again. Each iteration is a step on the sum of
    /// `0.001 · weights · (targets − π)²`, without the pixels whose `Z` is below 0.25:
    ///
    /// 1. Each depth's diagonal entry gets `eta`, or the pull of `sensor_disps` with weight 0.05.
    /// 2. The depths are eliminated. Only then does each diagonal entry `s` of the poses' system get `ep + lm·s`.
    /// 3. Cholesky's method gives the poses' steps `ξ`. If a pivot is not above 0, or is NaN, they are zero.
    /// 4. Each pose becomes `exp(ξ)·pose`. The depths follow, but as in the original they leave out the step of pose
    ///    `t0`.
    ///
    /// A target that is not finite spoils the poses that are connected to its edge, and may spoil other free ones.
    ///
    /// # Errors
    ///
    /// Fails, naming the argument, if a shape is wrong, if an index is out of range or reaches `t1`, if `eta` is
    /// missing without `motion_only`, or if the graph is past a limit.
    ///
    /// # Limits
    ///
    /// The device works in `f32`, and repeats to the bit. It keeps pixels' derivatives for 128 MiB of edges at a time.
    /// One buffer must hold 20 bytes for each pair of poses that one source frame's edges join: 3,600 poses in 128 MiB.
    ///
    /// For a camera's path, with or without loops, time and scratch memory grow no faster than the keyframes. Where
    /// every pose is coupled to every other, the solve is cubic. The reference solves in `f64`, in the frames' own
    /// order, so its time is cubic in the length of the longest loop.
    ///
    /// # Example: tracking a frame against known depths
    ///
    /// ```
    /// use anyops::ndarray::{Array3, Array4, array};
    /// use anyops::{BundleOptions, Device};
    ///
    /// let (disps, intrinsics) = (Array3::ones((2, 12, 16)), array![10., 10., 8., 6.]);
    /// let poses = array![[0., 0., 0., 0., 0., 0., 1.], [0., 0., 0., 0., 0., 0., 1.]];
    /// // Every pixel is seen 1 further right.
    /// let targets = Array4::from_shape_fn((1, 2, 12, 16), |(_, axis, y, x)| [x + 1, y][axis] as f32);
    /// let (weights, options) = (Array4::ones(targets.dim()), BundleOptions::new().motion_only(true).ep(0.0));
    ///
    /// let device = Device::shared()?;
    /// let found = device.bundle_adjust(&poses, &disps, &intrinsics, &[0], &[1], &targets, &weights, None, None, options)?;
    /// assert!((found.poses[[1, 0]] - 0.1).abs() < 1e-4);
    /// # Ok::<(), anyops::Error>(())
    /// ```
    #[expect(clippy::too_many_arguments, reason = "they are the op's inputs")]
    pub fn bundle_adjust(
        &self,
        poses: &ArrayRef2<f32>,
        disps: &ArrayRef3<f32>,
        intrinsics: &ArrayRef1<f32>,
        ii: &[usize],
        jj: &[usize],
        targets: &ArrayRef4<f32>,
        weights: &ArrayRef4<f32>,
        eta: Option<&ArrayRef3<f32>>,
        sensor_disps: Option<&ArrayRef3<f32>>,
        options: impl Into<BundleOptions>,
    ) -> Result<BundleOutput> {
        let options = options.into();
        let shapes = Shapes::of(poses, disps, intrinsics, [targets, weights], [eta, sensor_disps]);
        Problem::check(shapes, ii, jj, &options, Some(self))?;
        let (poses, disps, intrinsics) = (self.upload(poses)?, self.upload(disps)?, self.upload(intrinsics)?);
        let (targets, weights) = (self.upload(targets)?, self.upload(weights)?);
        let upload = |maps: Option<_>| maps.filter(|_| !options.motion_only).map(|maps| self.upload(maps)).transpose();
        let (eta, sensed) = (upload(eta)?, upload(sensor_disps)?);
        let found = self.run_alone(|recording| {
            let (eta, sensed) = (eta.as_ref(), sensed.as_ref());
            recording.bundle_adjust(&poses, &disps, &intrinsics, ii, jj, &targets, &weights, eta, sensed, options)
        })?;
        Ok(BundleOutput {
            poses: found.poses.download_as()?,
            disps: found.disps.download_as()?,
            pose_step: found.pose_step.download_as()?,
            disp_step: found.disp_step.map(|step| step.download_as()).transpose()?,
        })
    }
}

impl Recording {
    /// Records [`Device::bundle_adjust`], with all its iterations. The host plans the work from `ii` and `jj` alone.
    #[expect(clippy::too_many_arguments, reason = "they are the op's inputs")]
    pub fn bundle_adjust(
        &mut self,
        poses: &Tensor<f32>,
        disps: &Tensor<f32>,
        intrinsics: &Tensor<f32>,
        ii: &[usize],
        jj: &[usize],
        targets: &Tensor<f32>,
        weights: &Tensor<f32>,
        eta: Option<&Tensor<f32>>,
        sensor_disps: Option<&Tensor<f32>>,
        options: impl Into<BundleOptions>,
    ) -> Result<BundleTensors> {
        let (options, keyframes) = (options.into(), [poses, disps, intrinsics]);
        let accept = |name, maps: Option<_>| maps.map(|maps| self.accept(name, maps)).transpose();
        let (eta_shape, sensed_shape) = (accept("eta", eta)?, accept("sensor_disps", sensor_disps)?);
        let keyframe_shapes = shapes(self, keyframes)?;
        let shapes = Shapes {
            keyframes: keyframe_shapes.each_ref().map(Vec::as_slice),
            targets: &self.accept("targets", targets)?,
            weights: &self.accept("weights", weights)?,
            eta: eta_shape.as_deref(),
            sensor_disps: sensed_shape.as_deref(),
        };
        let problem = Problem::check(shapes, ii, jj, &options, Some(self.device()))?;
        gpu::bundle_adjust(self, &problem, keyframes, [targets, weights], [eta, sensor_disps])
    }
}
