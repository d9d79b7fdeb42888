//! A camera that flies in circles over rolling ground, and looks down.

use std::array::from_fn;
use std::f32::consts::TAU;

use ndarray::{Array1, Array2, Array3, Array4, array};

use crate::Generator;

/// How far the camera moves from one frame to the next. The ground is about 1.2 away.
const STRIDE: f32 = 0.12;

type Vector = [f32; 3];

/// A camera's centre, and the unit quaternion `x y z w` that turns the world's axes into its own.
#[derive(Clone, Copy)]
struct Camera {
    centre: Vector,
    turn: [f32; 4],
}

impl Camera {
    /// `tilt` is the vector part of the quaternion.
    fn new(centre: Vector, [x, y, z]: Vector) -> Self {
        Self { centre, turn: [x, y, z, (1.0 - x * x - y * y - z * z).sqrt()] }
    }

    fn rotate(self, point: Vector, sign: f32) -> Vector {
        let cross =
            |b: Vector| from_fn(|n| self.turn[(n + 1) % 3] * b[(n + 2) % 3] - self.turn[(n + 2) % 3] * b[(n + 1) % 3]);
        let (once, twice): (Vector, Vector) = (cross(point), cross(cross(point)));
        from_fn(|n| point[n] + 2.0 * (sign * self.turn[3] * once[n] + twice[n]))
    }

    fn sees(self, point: Vector) -> Vector {
        self.rotate(from_fn(|n| point[n] - self.centre[n]), 1.0)
    }

    fn point_at(self, ray: Vector, depth: f32) -> Vector {
        let direction = self.rotate(ray, -1.0);
        from_fn(|n| self.centre[n] + depth * direction[n])
    }
}

/// Keyframes, in the layout that the SLAM ops take.
#[derive(Clone)]
pub struct Flight {
    pub poses: Array2<f32>,
    pub disps: Array3<f32>,
    pub intrinsics: Array1<f32>,
    cameras: Vec<Camera>,
}

fn poses_of(cameras: &[Camera]) -> Array2<f32> {
    Array2::from_shape_fn((cameras.len(), 7), |(frame, column)| match column {
        0..3 => cameras[frame].sees([0.0; 3])[column],
        _ => cameras[frame].turn[column - 3],
    })
}

fn ray(intrinsics: &Array1<f32>, y: usize, x: usize) -> Vector {
    [(x as f32 - intrinsics[2]) / intrinsics[0], (y as f32 - intrinsics[3]) / intrinsics[1], 1.0]
}

impl Generator {
    /// `frames` maps of `[height, width]`, of which `lap` make one circle.
    pub fn flight(&mut self, frames: usize, [height, width]: [usize; 2], lap: usize) -> Flight {
        let (hills, phases) = (self.noise((5, 3)), self.noise(6) * TAU);
        let wave = |x: f32, y: f32, hill: usize| {
            (3.0 * (hills[[hill, 0]] * x + hills[[hill, 1]] * y + hills[[hill, 2]])).sin()
        };
        let ground = |[x, y, _]: Vector| 1.2 + 0.06 * (0..5).map(|hill| wave(x, y, hill)).sum::<f32>();
        let camera = |frame: usize| {
            let sway = |axis: usize| (frame as f32 * (0.11 + 0.03 * axis as f32) + phases[axis]).sin();
            let (radius, angle) = (lap as f32 * STRIDE / TAU, TAU * frame as f32 / lap as f32);
            let circle = [radius * angle.sin(), radius * (1.0 - angle.cos()), 0.0];
            Camera::new(from_fn(|axis| circle[axis] + 0.08 * sway(axis)), from_fn(|axis| 0.07 * sway(3 + axis)))
        };
        let cameras: Vec<_> = (0..frames).map(camera).collect();
        let intrinsics = array![0.83, 0.78, 0.49, 0.52 * height as f32 / width as f32] * width as f32;
        let disps = Array3::from_shape_fn((frames, height, width), |(frame, y, x)| {
            let (camera, ray) = (cameras[frame], ray(&intrinsics, y, x));
            let closer =
                |depth, _| (ground(camera.point_at(ray, depth)) - camera.centre[2]) / camera.rotate(ray, -1.0)[2];
            1.0 / (0..8).fold(1.2, closer)
        });
        Flight { poses: poses_of(&cameras), disps, intrinsics, cameras }
    }

    /// The flight as odometry has it: after the first two, each pose is about `drift` further off than the last.
    pub fn drifted(&mut self, flight: &Flight, drift: f32) -> Flight {
        let (bias, mut error) = (self.noise(6), [0.0; 6]);
        let mut cameras = flight.cameras.clone();
        for camera in cameras.iter_mut().skip(2) {
            error = from_fn(|axis| error[axis] + drift * (bias[axis] + self.jitter()));
            let tilt = from_fn(|axis| camera.turn[axis] + 0.1 * error[3 + axis]);
            *camera = Camera::new(from_fn(|axis| camera.centre[axis] + error[axis]), tilt);
        }
        let disps = &flight.disps * (1.0 + 0.05 * self.noise(flight.disps.dim()));
        Flight { poses: poses_of(&cameras), disps, intrinsics: flight.intrinsics.clone(), cameras }
    }
}

impl Flight {
    /// `[E, 2, H, W]`: where the pixels of each frame `ii[e]` are seen from frame `jj[e]`.
    pub fn flow(&self, ii: &[usize], jj: &[usize]) -> Array4<f32> {
        let (_, height, width) = self.disps.dim();
        Array4::from_shape_fn((ii.len(), 2, height, width), |(edge, axis, y, x)| {
            let (i, j) = (ii[edge], jj[edge]);
            let point = self.cameras[i].point_at(ray(&self.intrinsics, y, x), 1.0 / self.disps[[i, y, x]]);
            let mut seen = self.cameras[j].sees(point);
            // The right-hand camera of a stereo pair.
            seen[0] -= if i == j { 0.1 } else { 0.0 };
            self.intrinsics[axis] * seen[axis] / seen[2] + self.intrinsics[2 + axis]
        })
    }

    /// `ii` and `jj` of the edges between all frames that are at most `strides` apart in space.
    pub fn edges_within(&self, strides: f32) -> (Vec<usize>, Vec<usize>) {
        let pairs = ndarray::indices([self.cameras.len(); 2]).into_iter();
        let square =
            |i: usize, j: usize| self.cameras[i].sees(self.cameras[j].centre).map(|x| x * x).iter().sum::<f32>();
        pairs.filter(|&(i, j)| i != j && square(i, j).sqrt() <= strides * STRIDE).unzip()
    }
}
