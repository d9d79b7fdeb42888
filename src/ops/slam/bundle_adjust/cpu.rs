use std::array::from_fn;
use std::collections::BTreeMap;

use ndarray::{Array1, Array2, Array3, ArrayRef1, ArrayRef2, ArrayRef3, ArrayRef4, aview1};

use super::cholesky::{Blocks, solve};
use super::problem::{Edge, Problem, Shapes};
use super::{BundleOptions, BundleOutput};
use crate::error::Result;
use crate::ops::slam::camera::{Lens, Motion, NEAR, Vector, cross, dot, plus};
use crate::{fallible, interrupt};

/// A change of a pose, or a derivative by one: translation, then rotation.
type Twist = [f64; 6];

/// The reference for [`Device::bundle_adjust`](crate::Device::bundle_adjust), with the same arguments and errors.
#[expect(clippy::too_many_arguments, reason = "they are the op's inputs")]
pub fn bundle_adjust(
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
    let problem = Problem::check(shapes, ii, jj, &options, None)?;
    let (t0, free, sizes) = (problem.free.start, problem.free.len(), problem.sizes);
    let moved_frames = if options.motion_only { 0 } else { problem.depth_frames.len() };
    let mut disp_step: Array3<f32> = fallible::zeros((moved_frames, sizes.height, sizes.width))?;
    let mut pose_step: Array2<f32> = fallible::zeros((free, 6))?;
    let (poses, disps, lens) = (fallible::copy(poses)?, fallible::copy(disps)?, Lens::new(intrinsics));
    let eta = eta.filter(|_| !options.motion_only);
    let mut state = State { problem: &problem, poses, disps, lens, targets, weights, eta, sensor_disps };

    for _ in 0..options.iterations {
        let mut system = System { t0, s: Blocks::new(), g: fallible::zeros(6 * free)? };
        for (k, y) in ndarray::indices((problem.depth_frames.len(), sizes.height)) {
            let line = state.linearise(k, y, Some(&mut system))?;
            if !options.motion_only {
                system.eliminate(&line)?;
            }
        }
        let solution = solve(&system.s, system.g, options.lm.into(), options.ep.into())?;
        let step_of = |frame: usize| solution.as_ref().map(|xi| from_fn(|axis| xi[6 * (frame - t0) + axis]));

        for (k, y) in ndarray::indices((moved_frames, sizes.height)) {
            let Line { c, u, b } = state.linearise(k, y, None)?;
            for x in 0..sizes.width {
                // Leaving out t0 is a slip in DROID-SLAM, on which its trained weights rest.
                let others = b.iter().filter(|&(&frame, _)| frame != t0);
                let explained: f64 = others.filter_map(|(&frame, b)| Some(dot(b[x], step_of(frame)?))).sum();
                disp_step[[k, y, x]] = ((u[x] - explained) / c[x]) as f32;
                state.disps[[problem.depth_frames[k].0, y, x]] += disp_step[[k, y, x]];
            }
        }
        for frame in problem.free.clone() {
            let step = step_of(frame).unwrap_or_default();
            let Motion { t, v, w } = exponential(step).after(Motion::of(&state.poses, frame));
            if step != [0.0; 6] {
                state.poses.row_mut(frame).assign(&aview1(&[t[0], t[1], t[2], v[0], v[1], v[2], w].map(|x| x as f32)));
            }
            pose_step.row_mut(frame - t0).assign(&aview1(&step.map(|x| x as f32)));
        }
    }
    let disp_step = (!options.motion_only).then_some(disp_step);
    Ok(BundleOutput { poses: state.poses, disps: state.disps, pose_step, disp_step })
}

struct State<'a> {
    problem: &'a Problem,
    poses: Array2<f32>,
    disps: Array3<f32>,
    lens: Lens,
    targets: &'a ArrayRef4<f32>,
    weights: &'a ArrayRef4<f32>,
    eta: Option<&'a ArrayRef3<f32>>,
    sensor_disps: Option<&'a ArrayRef3<f32>>,
}

/// C, u and each free pose's B, for the pixels of one line of a depth frame.
struct Line {
    c: Array1<f64>,
    u: Array1<f64>,
    b: BTreeMap<usize, Vec<Twist>>,
}

/// One coordinate of one pixel of an edge.
#[derive(Clone, Copy)]
struct Measurement {
    weight: f64,
    residual: f64,
    by_depth: f64,
    /// By the poses `i` and `j`.
    by_pose: [Twist; 2],
}

impl State<'_> {
    /// Takes line `y` of depth frame `k`, and adds its edges' own terms to `system`.
    fn linearise(&self, k: usize, y: usize, mut system: Option<&mut System>) -> Result<Line> {
        let (frame, edges) = self.problem.depth_frames[k].clone();
        let width = self.problem.sizes.width;
        let mut line = Line { c: fallible::zeros(width)?, u: fallible::zeros(width)?, b: BTreeMap::new() };
        for edge in &self.problem.edges[edges] {
            interrupt::check()?;
            let stereo = Motion::shift([-0.1, 0.0, 0.0]);
            let motion = if edge.is_stereo() { stereo } else { Motion::between(&self.poses, edge.i, edge.j) };
            let seen = (0..width).filter_map(|x| Some(self.measure(edge, motion, y, x)?.map(|one| (x, one))));
            let seen = fallible::collect(seen.flatten())?;
            for &(x, m) in &seen {
                line.c[x] += m.weight * m.by_depth * m.by_depth;
                line.u[x] += m.weight * m.residual * m.by_depth;
            }
            let ends = [edge.i, edge.j].into_iter().enumerate();
            let free = ends.filter(|(_, frame)| !edge.is_stereo() && self.problem.free.contains(frame));
            for (end, f) in free.clone() {
                let mut b = line.b.remove(&f).map_or_else(|| fallible::collect((0..width).map(|_| [0.0; 6])), Ok)?;
                seen.iter().for_each(|&(x, m)| b[x] = plus(b[x], m.weight * m.by_depth, m.by_pose[end]));
                line.b.insert(f, b);
                let Some(system) = system.as_deref_mut() else { continue };
                system.add_g(f, seen.iter().map(|(_, m)| (m.weight * m.residual, m.by_pose[end])));
                for (other, h) in free.clone().filter(|&(_, h)| h <= f) {
                    system.add_s([f, h], seen.iter().map(|(_, m)| (m.weight, m.by_pose[end], m.by_pose[other])));
                }
            }
        }
        let Some(eta) = self.eta else { return Ok(line) };
        for x in 0..width {
            match self.sensor_disps.map(|sensed| sensed[[frame, y, x]]).filter(|&sensed| sensed > 0.0) {
                Some(sensed) => {
                    line.c[x] += 0.05;
                    line.u[x] += 0.05 * (f64::from(sensed) - f64::from(self.disps[[frame, y, x]]));
                }
                None => line.c[x] += f64::from(eta[[k.min(eta.dim().0 - 1), y, x]]),
            }
        }
        Ok(line)
    }

    fn measure(&self, edge: &Edge, motion: Motion, y: usize, x: usize) -> Option<[Measurement; 2]> {
        let disp = f64::from(self.disps[[edge.i, y, x]]);
        let point = motion.apply(self.lens.ray(x, y), disp);
        if point[2] < NEAR {
            return None;
        }
        let (landing, [a, b, d]) = (self.lens.project(point), [point[0], point[1], disp].map(|value| value / point[2]));
        let rows = [([d, 0.0, -a * d], [-a * b, 1.0 + a * a, -b]), ([0.0, d, -b * d], [-1.0 - b * b, a * b, a])];
        Some(from_fn(|axis| {
            let (focus, (shift, turn), back) = (self.lens.focus[axis], rows[axis], motion.turned_back());
            let through_adjoint = twist(back.rotate(shift), back.rotate(plus(turn, -1.0, cross(motion.t, shift))));
            Measurement {
                weight: 0.001 * f64::from(self.weights[[edge.row, axis, y, x]]),
                residual: f64::from(self.targets[[edge.row, axis, y, x]]) - landing[axis],
                by_depth: focus * (motion.t[axis] - [a, b][axis] * motion.t[2]) / point[2],
                by_pose: [through_adjoint.map(|entry| -focus * entry), twist(shift, turn).map(|entry| focus * entry)],
            }
        }))
    }
}

/// S and g, of the poses from `t0` on.
struct System {
    t0: usize,
    s: Blocks,
    g: Array1<f64>,
}

impl System {
    /// Adds multiples of outer products to a block.
    fn add_s(&mut self, frames: [usize; 2], terms: impl Iterator<Item = (f64, Twist, Twist)>) {
        let block = self.s.entry(frames.map(|frame| frame - self.t0)).or_default();
        *block = terms.fold(*block, |sum, (factor, left, right)| from_fn(|n| plus(sum[n], factor * left[n], right)));
    }

    fn add_g(&mut self, frame: usize, terms: impl Iterator<Item = (f64, Twist)>) {
        let sum = terms.fold([0.0; 6], |sum, (factor, term)| plus(sum, factor, term));
        (0..6).for_each(|axis| self.g[6 * (frame - self.t0) + axis] += sum[axis]);
    }

    fn eliminate(&mut self, Line { c, u, b }: &Line) -> Result<()> {
        for (&f, left) in b {
            interrupt::check()?;
            self.add_g(f, (0..c.len()).map(|x| (-u[x] / c[x], left[x])));
            for (&h, right) in b.range(..=f) {
                self.add_s([f, h], (0..c.len()).map(|x| (-1.0 / c[x], left[x], right[x])));
            }
        }
        Ok(())
    }
}

fn twist(shift: Vector, turn: Vector) -> Twist {
    [shift[0], shift[1], shift[2], turn[0], turn[1], turn[2]]
}

fn exponential([x, y, z, a, b, c]: Twist) -> Motion {
    let (shift, axis) = ([x, y, z], [a, b, c]);
    let angle = dot(axis, axis).sqrt();
    let (sine, bend) = if angle < 1e-5 {
        (0.5, 1.0 / 6.0)
    } else {
        ((angle / 2.0).sin() / angle, (angle - angle.sin()) / angle.powi(3))
    };
    let across = cross(axis, shift);
    let t = plus(plus(shift, 2.0 * sine * sine, across), bend, cross(axis, across));
    Motion { t, v: axis.map(|entry| sine * entry), w: (angle / 2.0).cos() }
}
