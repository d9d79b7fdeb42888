//! The references' bilinear sample, and their access to a cell's channels.

use ndarray::{Array, Dimension};

/// A cell that a sample reads.
#[derive(Clone, Copy)]
pub struct Corner {
    pub row: usize,
    pub column: usize,
    pub weight: f64,
    /// The weight's derivatives by y and by x.
    pub slopes: [f64; 2],
}

/// The cells around `[y, x]` that are on a map of `[height, width]`. A sample that is outside has none.
pub fn corners(position: [f32; 2], size: [usize; 2], includes_minus_one: bool) -> impl Iterator<Item = Corner> {
    let [rows, columns] = [0, 1].map(|axis| neighbours(position[axis].into(), size[axis], includes_minus_one));
    rows.flat_map(move |(row, down, down_slope)| {
        columns.clone().map(move |(column, across, across_slope)| Corner {
            row,
            column,
            weight: down * across,
            slopes: [down_slope * across, down * across_slope],
        })
    })
}

/// Along one axis: each cell, its weight, and that weight's slope.
fn neighbours(at: f64, size: usize, includes_minus_one: bool) -> impl Iterator<Item = (usize, f64, f64)> + Clone {
    let is_inside = (at > -1.0 || includes_minus_one && at == -1.0) && at < size as f64;
    let (low, fraction) = (at.floor(), at - at.floor());
    [(low, 1.0 - fraction, -1.0), (low + 1.0, fraction, 1.0)]
        .into_iter()
        .filter(move |(cell, ..)| is_inside && (0.0..size as f64).contains(cell))
        .map(|(cell, weight, slope)| (cell as usize, weight, slope))
}

/// The elements of an array that `fallible` made. A range of them is far quicker to reach than indices are.
pub fn flat<T, D: Dimension>(array: &mut Array<T, D>) -> &mut [T] {
    array.as_slice_mut().expect("it is row-major")
}
