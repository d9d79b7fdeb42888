//! Coordinates and images for the correlation ops.

use ndarray::{Array2, Array4};

use crate::Generator;

/// The side of the grid of random values behind each octave of a texture.
const LATTICE: usize = 256;

impl Generator {
    /// `[batch, 2, height, width]`: positions that have nothing to do with their neighbours', on a plane of `[h, w]`
    /// and a little beyond.
    pub fn scattered(&mut self, [batch, height, width]: [usize; 3], [h, w]: [usize; 2]) -> Array4<f32> {
        Array4::from_shape_fn((batch, 2, height, width), |(_, axis, _, _)| {
            self.uniform(-4.0..[w, h][axis] as f32 + 4.0)
        })
    }

    /// Two grey images with values in `0..1`. What is at `[x, y]` in the first moves by `motion([x, y])`.
    pub fn moving_texture(
        &mut self,
        [height, width]: [usize; 2],
        motion: impl Fn([f32; 2]) -> [f32; 2],
    ) -> [Array2<f32>; 2] {
        let octaves = [3.0, 7.0, 17.0, 41.0].map(|step| (step, self.noise((LATTICE, LATTICE))));
        let texture = |x: f32, y: f32| {
            0.5 + octaves.iter().map(|(step, lattice)| interpolate(lattice, x / step, y / step)).sum::<f32>() / 8.0
        };
        let first = Array2::from_shape_fn((height, width), |(y, x)| {
            let [dx, dy] = motion([x as f32, y as f32]);
            texture(x as f32 + dx, y as f32 + dy)
        });
        [first, Array2::from_shape_fn((height, width), |(y, x)| texture(x as f32, y as f32))]
    }
}

/// Reads a lattice that repeats in both directions.
fn interpolate(lattice: &Array2<f32>, x: f32, y: f32) -> f32 {
    let neighbours = |at: f32| {
        [at.floor(), at.floor() + 1.0].map(|cell| (cell.rem_euclid(LATTICE as f32) as usize, 1.0 - (cell - at).abs()))
    };
    let row = |row: usize| neighbours(x).iter().map(|&(column, weight)| weight * lattice[[row, column]]).sum::<f32>();
    neighbours(y).iter().map(|&(index, weight)| weight * row(index)).sum()
}
