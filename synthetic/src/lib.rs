//! Seeded inputs shaped like those that vision models hand to the ops.
//!
//! This crate serves the project's own tests, benches, examples and demo. It is no part of the API.

mod flight;
mod flow;
mod lidar;

use std::collections::HashSet;
use std::f32::consts::TAU;
use std::ops::Range;

use ndarray::{Array, Array1, Array2, Array4, Dimension, IntoDimension};

pub use flight::Flight;

/// A source of inputs. One seed always gives the same ones.
pub struct Generator(fastrand::Rng);

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub fn uniform(&mut self, range: Range<f32>) -> f32 {
        range.start + self.0.f32() * (range.end - range.start)
    }

    /// Roughly normal, with mean 0 and variance 1.
    fn jitter(&mut self) -> f32 {
        (0..3).map(|_| self.uniform(-1.0..1.0)).sum()
    }

    /// Values spread evenly over `-1..1`.
    pub fn noise<D: Dimension>(&mut self, shape: impl IntoDimension<Dim = D>) -> Array<f32, D> {
        Array::from_shape_simple_fn(shape, || self.uniform(-1.0..1.0))
    }

    /// `count` labels below `classes`.
    pub fn labels(&mut self, count: usize, classes: i32) -> Array1<i32> {
        Array1::from_shape_simple_fn(count, || self.0.i32(0..classes))
    }

    /// A box of log-uniform size, cut to an image of `[width, height]`.
    fn proposal(&mut self, [width, height]: [f32; 2], sizes: &Range<f32>) -> [f32; 4] {
        let size = self.uniform(sizes.start.ln()..sizes.end.ln()).exp();
        let aspect = self.uniform(-0.35..0.35).exp();
        let (reach_x, reach_y) = (size * aspect / 2.0, size / aspect / 2.0);
        let (x, y) = (self.uniform(0.0..width), self.uniform(0.0..height));
        [(x - reach_x).max(0.0), (y - reach_y).max(0.0), (x + reach_x).min(width), (y + reach_y).min(height)]
    }

    /// `[count, 5]` ROIs spread over `batch` images of `[width, height]`.
    pub fn rois(&mut self, count: usize, batch: usize, image: [f32; 2], sizes: Range<f32>) -> Array2<f32> {
        let rows = (0..count).map(|row| {
            let [x1, y1, x2, y2] = self.proposal(image, &sizes);
            [(row * batch / count) as f32, x1, y1, x2, y2]
        });
        rows.collect::<Vec<_>>().into()
    }

    /// A detector's raw boxes and scores: about 30 boxes around each object of a 1344×800 image.
    pub fn detections(&mut self, count: usize) -> (Array2<f32>, Array1<f32>) {
        let objects: Vec<_> = (0..count.div_ceil(30)).map(|_| self.proposal([1344.0, 800.0], &(24.0..400.0))).collect();
        let boxes = (0..count).map(|_| {
            let object = objects[self.0.usize(..objects.len())];
            let size = [object[2] - object[0], object[3] - object[1]];
            [0, 1, 2, 3].map(|side| object[side] + 0.08 * size[side % 2] * self.jitter())
        });
        let boxes = boxes.collect::<Vec<_>>().into();
        (boxes, Array1::from_shape_simple_fn(count, || self.0.f32()))
    }

    /// Like [`detections`](Self::detections), as `cx cy w h angle`. Boxes around one object have about one angle.
    pub fn rotated_detections(&mut self, count: usize) -> (Array2<f32>, Array1<f32>) {
        let (boxes, scores) = self.detections(count);
        let rotated = boxes.outer_iter().map(|corners| {
            let (x, y) = (corners[0].midpoint(corners[2]), corners[1].midpoint(corners[3]));
            [x, y, corners[2] - corners[0], (corners[3] - corners[1]) / 2.0, (x + y) / 100.0 + 0.1 * self.jitter()]
        });
        (rotated.collect::<Vec<_>>().into(), scores)
    }

    /// Up to `count` distinct voxels `[batch index, axes…]`, in clumps like those of a scanned surface.
    pub fn voxels(&mut self, count: usize, batch: usize, shape: &[usize]) -> Array2<i32> {
        let extents: Vec<i64> = [&[batch], shape].concat().into_iter().map(|size| size as i64).collect();
        let mut seen = HashSet::new();
        let mut rows = Vec::new();
        let mut site = vec![0; extents.len()];
        for step in 0..4 * count {
            if seen.len() == count {
                break;
            }
            for (axis, (at, &extent)) in site.iter_mut().zip(&extents).enumerate() {
                if step % 200 == 0 {
                    *at = self.0.i64(0..extent);
                } else if axis > 0 {
                    *at = (*at + self.0.i64(-1..=1)).clamp(0, extent - 1);
                }
            }
            if seen.insert(site.clone()) {
                rows.extend(site.iter().map(|&at| at as i32));
            }
        }
        Array2::from_shape_fn((seen.len(), extents.len()), |(row, axis)| rows[row * extents.len() + axis])
    }

    /// `[batch, 2, height, width]`: each pixel's own position plus a smooth displacement.
    pub fn flow(&mut self, batch: usize, height: usize, width: usize) -> Array4<f32> {
        let phases = self.noise((batch, 2)) * TAU;
        Array4::from_shape_fn((batch, 2, height, width), |(image, axis, y, x)| {
            let (x, y) = (x as f32, y as f32);
            [x, y][axis] + 5.0 * (x / 17.0 + y / 23.0 + phases[[image, axis]]).sin() + 0.3 * self.jitter()
        })
    }
}
