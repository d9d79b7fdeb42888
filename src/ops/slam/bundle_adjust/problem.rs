//! The one argument check, and the graph that it finds.

use std::ops::Range;

use ndarray::{ArrayRef1, ArrayRef2, ArrayRef3, ArrayRef4};

use super::BundleOptions;
use crate::error::{Result, invalid, output_within_limit, require, within_limit};
use crate::fallible;
use crate::ops::room::check_upload;
use crate::ops::slam::keyframes::Keyframes;
use crate::runtime::Device;

const MAX_ITERATIONS: usize = 1000;
const MAX_FREE_POSES: usize = 1 << 16;
/// Their motions fit WebGPU's default binding.
const MAX_EDGES: usize = 1 << 21;
/// One invocation loops over the edges that meet in a frame.
const MAX_EDGES_OF_FRAME: usize = 1 << 14;
/// Each costs a product over a whole map.
const MAX_COUPLINGS: usize = 1 << 26;

pub struct Shapes<'a> {
    pub keyframes: [&'a [usize]; 3],
    pub targets: &'a [usize],
    pub weights: &'a [usize],
    pub eta: Option<&'a [usize]>,
    pub sensor_disps: Option<&'a [usize]>,
}

impl<'a> Shapes<'a> {
    pub fn of(
        poses: &'a ArrayRef2<f32>,
        disps: &'a ArrayRef3<f32>,
        intrinsics: &'a ArrayRef1<f32>,
        [targets, weights]: [&'a ArrayRef4<f32>; 2],
        priors: [Option<&'a ArrayRef3<f32>>; 2],
    ) -> Self {
        let [eta, sensor_disps] = priors.map(|maps| maps.map(|maps| maps.shape()));
        let keyframes = [poses.shape(), disps.shape(), intrinsics.shape()];
        Self { keyframes, targets: targets.shape(), weights: weights.shape(), eta, sensor_disps }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub i: usize,
    pub j: usize,
    /// Its place in `targets` and `weights`.
    pub row: usize,
}

impl Edge {
    pub fn is_stereo(&self) -> bool {
        self.i == self.j
    }
}

/// A call that has passed the check.
pub struct Problem {
    pub sizes: Keyframes,
    pub options: BundleOptions,
    pub free: Range<usize>,
    /// In ascending order.
    pub edges: Vec<Edge>,
    /// In ascending order, each with its range of `edges`.
    pub depth_frames: Vec<(usize, Range<usize>)>,
}

impl Problem {
    pub fn check(
        shapes: Shapes<'_>,
        ii: &[usize],
        jj: &[usize],
        options: &BundleOptions,
        device: Option<&Device>,
    ) -> Result<Self> {
        let sizes @ Keyframes { maps, height, width, .. } = Keyframes::check(shapes.keyframes)?;
        let BundleOptions { iterations, lm, ep, motion_only, .. } = *options;
        require!(iterations >= 1, "iterations must be at least 1, but is {iterations}");
        within_limit("iterations", iterations, MAX_ITERATIONS)?;
        require!(lm.is_finite(), "lm must be finite, but is {lm}");
        require!(ep.is_finite(), "ep must be finite, but is {ep}");
        output_within_limit("disps", shapes.keyframes[1])?;
        within_limit("the number of edges in ii", ii.len(), MAX_EDGES)?;
        sizes.check_edges(ii, jj)?;
        for (name, shape) in [("targets", shapes.targets), ("weights", shapes.weights)] {
            let wanted = [ii.len(), 2, height, width];
            require!(shape == wanted, "{name} must have the shape {wanted:?}, for ii and disps, but have {shape:?}");
            check_upload(name, shape)?;
        }
        if let Some(shape) = shapes.sensor_disps {
            let wanted = [maps, height, width];
            require!(shape == wanted, "sensor_disps must have the shape of disps, {wanted:?}, but have {shape:?}");
        }

        let problem = Self::new(sizes, options.clone(), free_poses(sizes, ii, jj, options)?, ii, jj)?;
        if !motion_only {
            let rows = problem.depth_frames.len();
            let eta = shapes.eta.ok_or_else(|| invalid!("eta must be given, unless motion_only is set"))?;
            require!(
                eta == [rows, height, width] || eta == [1, height, width],
                "eta must have the shape [{rows}, {height}, {width}], with a row for each frame that is free or in ii, \
                 or one row for all, but has {eta:?}"
            );
        }
        problem.check_degrees()?;
        if let Some(device) = device {
            sizes.check_room(device, 2)?;
            device.check_fits("the motions of the edges in ii", &[ii.len(), 48])?;
        }
        Ok(problem)
    }

    fn new(sizes: Keyframes, options: BundleOptions, free: Range<usize>, ii: &[usize], jj: &[usize]) -> Result<Self> {
        let mut edges = fallible::collect(ii.iter().zip(jj).enumerate().map(|(row, (&i, &j))| Edge { i, j, row }))?;
        edges.sort_unstable();
        let fixed = edges.chunk_by(|a, b| a.i == b.i).map(|run| run[0].i).take_while(|&frame| frame < free.start);
        let start = |frame| edges.partition_point(|edge| edge.i < frame);
        let depth_frames = fixed.chain(free.clone()).map(|frame| (frame, start(frame)..start(frame + 1)));
        let depth_frames = fallible::collect(depth_frames)?;
        Ok(Self { sizes, options, free, edges, depth_frames })
    }

    /// The free poses whose steps depend on the source of some edges: those that any but the stereo ones join.
    pub fn poses_joined<'a>(&'a self, edges: &'a [Edge]) -> impl Iterator<Item = usize> + 'a {
        let others = edges.chunk_by(|a, b| a.j == b.j).map(|run| run[0]).filter(|edge| !edge.is_stereo());
        let source = edges.iter().find(|edge| !edge.is_stereo()).map(|edge| edge.i);
        others.map(|edge| edge.j).chain(source).filter(|frame| self.free.contains(frame))
    }

    fn check_degrees(&self) -> Result<()> {
        if self.edges.len() > MAX_EDGES_OF_FRAME {
            let mut degrees = fallible::zeros::<usize, _>(self.free.end)?;
            for edge in &self.edges {
                degrees[edge.i] += 1;
                degrees[edge.j] += usize::from(!edge.is_stereo());
            }
            let most = degrees.iter().copied().fold(0, usize::max);
            within_limit("the number of edges of ii and jj that meet in one frame", most, MAX_EDGES_OF_FRAME)?;
        }
        let sources = self.depth_frames.iter().filter(|_| !self.options.motion_only);
        let poses = sources.map(|(_, edges)| self.poses_joined(&self.edges[edges.clone()]).count());
        let pairs = poses.map(|count| count * (count + 1) / 2).fold(0, usize::saturating_add);
        within_limit("the sum, over the frames in ii, of the pairs of poses that each joins", pairs, MAX_COUPLINGS)
    }
}

fn free_poses(sizes: Keyframes, ii: &[usize], jj: &[usize], options: &BundleOptions) -> Result<Range<usize>> {
    let t0 = options.t0;
    let t1 = options.t1.unwrap_or_else(|| ii.iter().chain(jj).max().map_or(t0.min(sizes.frames()), |last| last + 1));
    // No frames at all are an empty call, not a fault of the default.
    let t0 = if sizes.frames() == 0 && t0 == 1 { 0 } else { t0 };
    require!(t0 <= t1, "t0 must be at most t1, which is {t1}, but is {t0}");
    let Keyframes { poses, maps, .. } = sizes;
    require!(t1 <= sizes.frames(), "t1 must be within the {poses} poses and the {maps} disps, but is {t1}");
    for (name, frames) in [("ii", ii), ("jj", jj)] {
        if let Some(entry) = frames.iter().position(|&frame| frame >= t1) {
            return Err(invalid!("{name} must be below t1, which is {t1}, but entry {entry} is {}", frames[entry]));
        }
    }
    within_limit("the number of free poses, t1 - t0,", t1 - t0, MAX_FREE_POSES)?;
    Ok(t0..t1)
}
