use ndarray::{Array4, ArrayRef4, ArrayView2, ArrayView5, indices, s};

use super::{LookupOptions, check, shapes_of};
use crate::element::Float;
use crate::error::Result;

/// The reference for [`Device::correlation_lookup`](crate::Device::correlation_lookup), with the same arguments and
/// errors.
pub fn correlation_lookup<T: Float>(
    volumes: &[ArrayView5<'_, T>],
    coords: &ArrayRef4<f32>,
    options: impl Into<LookupOptions>,
) -> Result<Array4<T>> {
    let sizes = check(&shapes_of(volumes), coords.shape(), &options.into())?;
    let ([batch, _, height, width], side) = (sizes.output, sizes.side);
    let offset = |step: usize| step as f64 - sizes.radius as f64;
    let mut output = Array4::default(sizes.output);
    for (level, volume) in volumes.iter().enumerate() {
        for (image, row, column) in indices((batch, height, width)) {
            let plane = volume.slice(s![image, row, column, .., ..]);
            let [x, y] = [0, 1].map(|axis| f64::from(coords[[image, axis, row, column]]) / 2_f64.powi(level as i32));
            for (across, down) in indices((side, side)) {
                let channel = (level * side + across) * side + down;
                output[[image, channel, row, column]] =
                    T::narrow(bilinear(&plane, y + offset(down), x + offset(across)));
            }
        }
    }
    Ok(output)
}

/// Neighbours off the plane count as 0. Every neighbour of a non-finite position is off it.
fn bilinear<T: Float>(plane: &ArrayView2<'_, T>, y: f64, x: f64) -> f64 {
    let neighbours = |at: f64, size: usize| {
        let on_plane = [at.floor(), at.floor() + 1.0].into_iter().filter(move |cell| (0.0..size as f64).contains(cell));
        on_plane.map(move |cell| (cell as usize, 1.0 - (cell - at).abs()))
    };
    let mut sum = 0.0;
    for (row, row_weight) in neighbours(y, plane.nrows()) {
        for (column, column_weight) in neighbours(x, plane.ncols()) {
            sum += row_weight * column_weight * plane[[row, column]].widen();
        }
    }
    sum
}
