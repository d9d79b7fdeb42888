use ndarray::{Array4, Array5, ArrayRef4, ArrayView5, indices};

use super::{LookupOptions, Sizes, check, check_backward};
use crate::element::Float;
use crate::error::Result;
use crate::ops::shapes_of;
use crate::{fallible, interrupt};

/// The reference for [`Device::correlation_lookup`](crate::Device::correlation_lookup), with the same arguments and
/// errors.
pub fn correlation_lookup<T: Float>(
    volumes: &[ArrayView5<'_, T>],
    coords: &ArrayRef4<f32>,
    options: impl Into<LookupOptions>,
) -> Result<Array4<T>> {
    let sizes = check(&shapes_of(volumes), coords.shape(), &options.into())?;
    let mut output: Array4<f64> = fallible::zeros(sizes.output)?;
    for_each_term(&sizes, coords, |term| output[term.output] += term.weight * volumes[term.level][term.cell].widen())?;
    fallible::map(&output, T::narrow)
}

/// The reference for [`Device::correlation_lookup_backward`](crate::Device::correlation_lookup_backward), with the
/// same arguments and errors.
pub fn correlation_lookup_backward<T: Float>(
    grad_output: &ArrayRef4<T>,
    planes: &[[usize; 2]],
    coords: &ArrayRef4<f32>,
    options: impl Into<LookupOptions>,
) -> Result<Vec<Array5<T>>> {
    let sizes = check_backward(grad_output.shape(), planes, coords.shape(), &options.into())?;
    let mut grads: Vec<Array5<f64>> =
        fallible::try_collect((0..planes.len()).map(|level| fallible::zeros(sizes.volume(level))))?;
    for_each_term(&sizes, coords, |term| {
        grads[term.level][term.cell] += term.weight * grad_output[term.output].widen()
    })?;
    grads.into_iter().map(|grad| fallible::map(&grad, T::narrow)).collect()
}

/// One cell of a volume, and its weight in one element of the output.
pub struct Term {
    pub output: [usize; 4],
    pub level: usize,
    pub cell: [usize; 5],
    pub weight: f64,
}

/// The definition of a lookup: each element of the output is the sum of its terms.
pub fn for_each_term(sizes: &Sizes, coords: &ArrayRef4<f32>, mut visit: impl FnMut(Term)) -> Result<()> {
    let ([batch, _, height, width], side) = (sizes.output, sizes.side);
    let offset = |step: usize| step as f64 - sizes.radius as f64;
    for (level, &[h, w]) in sizes.planes.iter().enumerate() {
        for (image, row, column) in indices((batch, height, width)) {
            interrupt::check()?;
            let [x, y] = [0, 1].map(|axis| f64::from(coords[[image, axis, row, column]]) / 2_f64.powi(level as i32));
            for (across, down) in indices((side, side)) {
                let output = [image, (level * side + across) * side + down, row, column];
                for (cell_y, y_weight) in neighbours(y + offset(down), h) {
                    for (cell_x, x_weight) in neighbours(x + offset(across), w) {
                        let cell = [image, row, column, cell_y, cell_x];
                        visit(Term { output, level, cell, weight: y_weight * x_weight });
                    }
                }
            }
        }
    }
    Ok(())
}

/// The cells on either side of a position that are on the plane, and their weights. A non-finite one has none.
fn neighbours(at: f64, size: usize) -> impl Iterator<Item = (usize, f64)> {
    let on_plane = [at.floor(), at.floor() + 1.0].into_iter().filter(move |cell| (0.0..size as f64).contains(cell));
    on_plane.map(move |cell| (cell as usize, 1.0 - (cell - at).abs()))
}
