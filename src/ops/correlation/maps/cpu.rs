use ndarray::{Array4, Array5, ArrayRef4, ArrayView1, ArrayViewMut1, s};

use super::options::{Checked, check};
use super::{CorrelationGradients, CorrelationOptions, check_backward, check_forward};
use crate::element::Float;
use crate::error::Result;
use crate::fallible;
use crate::ops::correlation::lookup::cpu::{Term, for_each_term};

/// The reference for [`Device::correlation`](crate::Device::correlation), with the same arguments and errors.
///
/// Whatever the method, it forms only the products that it needs.
pub fn correlation<T: Float>(
    fmap1: &ArrayRef4<T>,
    fmap2: &ArrayRef4<T>,
    coords: &ArrayRef4<f32>,
    options: CorrelationOptions,
) -> Result<Array4<T>> {
    let (Checked { layout, pairs }, sizes, _) =
        check_forward([fmap1.shape(), fmap2.shape(), coords.shape()], &options)?;
    let (first, levels) = (by_pixel(fmap1)?, levels_of(fmap2, layout.levels)?);
    let mut output: Array4<f64> = fallible::zeros(sizes.output)?;
    for_each_term(&sizes, coords, |term| {
        let [pixel, cell] = factors(&term, &pairs);
        output[term.output] += term.weight * features(&first, pixel).dot(&features(&levels[term.level], cell));
    })?;
    fallible::map(&output, |sum| T::narrow(f64::from(layout.scale) * sum))
}

/// The reference for [`Device::correlation_backward`](crate::Device::correlation_backward), with the same arguments
/// and errors.
pub fn correlation_backward<T: Float>(
    grad_output: &ArrayRef4<T>,
    fmap1: &ArrayRef4<T>,
    fmap2: &ArrayRef4<T>,
    coords: &ArrayRef4<f32>,
    options: CorrelationOptions,
) -> Result<CorrelationGradients<Array4<T>>> {
    correlation_gradients(grad_output, [fmap1, fmap2], coords, options, [true; 2])
}

/// Leaves the gradient of a map as zeros unless it is `wanted`.
pub(crate) fn correlation_gradients<T: Float>(
    grad_output: &ArrayRef4<T>,
    [fmap1, fmap2]: [&ArrayRef4<T>; 2],
    coords: &ArrayRef4<f32>,
    options: CorrelationOptions,
    wanted: [bool; 2],
) -> Result<CorrelationGradients<Array4<T>>> {
    let shapes = [fmap1.shape(), fmap2.shape(), coords.shape()];
    let (Checked { layout, pairs }, sizes) = check_backward(grad_output.shape(), shapes, &options)?;
    let (first, levels) = (by_pixel(fmap1)?, levels_of(fmap2, layout.levels)?);
    let mut grad_first = fallible::zeros(first.dim())?;
    let mut grad_levels = fallible::try_collect(levels.iter().map(|level| fallible::zeros(level.dim())))?;
    for_each_term(&sizes, coords, |term| {
        let [pixel, cell] = factors(&term, &pairs);
        let weight = f64::from(layout.scale) * term.weight * grad_output[term.output].widen();
        if wanted[0] {
            features_mut(&mut grad_first, pixel).scaled_add(weight, &features(&levels[term.level], cell));
        }
        if wanted[1] {
            features_mut(&mut grad_levels[term.level], cell).scaled_add(weight, &features(&first, pixel));
        }
    })?;
    let grad_second = grad_levels.into_iter().rev().reduce(|coarse, mut fine| {
        for ((frame, y, x, channel), grad) in fine.indexed_iter_mut() {
            *grad += coarse.get((frame, y / 2, x / 2, channel)).map_or(0.0, |above| above / 4.0);
        }
        fine
    });
    let as_maps = |grad: Array4<f64>| fallible::map(&grad.permuted_axes([0, 3, 1, 2]), T::narrow);
    Ok(CorrelationGradients { fmap1: as_maps(grad_first)?, fmap2: as_maps(grad_second.expect("there is a level"))? })
}

/// The volumes of a [`CorrelationPyramid`](crate::CorrelationPyramid), for
/// [`cpu::correlation_lookup`](crate::cpu::correlation_lookup). They are built whatever the method.
pub fn correlation_pyramid<T: Float>(
    fmap1: &ArrayRef4<T>,
    fmap2: &ArrayRef4<T>,
    options: CorrelationOptions,
) -> Result<Vec<Array5<T>>> {
    let Checked { layout, pairs } = check(fmap1.shape(), fmap2.shape(), &options)?;
    layout.check_volumes(pairs.len())?;
    let (first, second) = (by_pixel(fmap1)?, by_pixel(fmap2)?);
    let mut level = fallible::array(layout.volume(pairs.len(), layout.plane), |(edge, row, column, y, x)| {
        let [i, j] = pairs[edge];
        f64::from(layout.scale) * features(&first, [i, row, column]).dot(&features(&second, [j, y, x]))
    })?;
    let mut volumes = vec![fallible::map(&level, T::narrow)?];
    for plane in layout.planes().skip(1) {
        level = fallible::array(layout.volume(pairs.len(), plane), |(edge, row, column, y, x)| {
            block_mean(y, x, |y, x| level[[edge, row, column, y, x]])
        })?;
        volumes.push(fallible::map(&level, T::narrow)?);
    }
    Ok(volumes)
}

/// `[frames, height, width, channels]`.
fn by_pixel<T: Float>(maps: &ArrayRef4<T>) -> Result<Array4<f64>> {
    fallible::map(&maps.view().permuted_axes([0, 2, 3, 1]), T::widen)
}

/// Averaging is linear, so a level of the volume is the product with a level of the map.
fn levels_of<T: Float>(maps: &ArrayRef4<T>, levels: usize) -> Result<Vec<Array4<f64>>> {
    let mut all = vec![by_pixel(maps)?];
    for level in 1..levels {
        let (fine, (frames, height, width, channels)) = (&all[level - 1], all[level - 1].dim());
        all.push(fallible::array((frames, height / 2, width / 2, channels), |(frame, y, x, channel)| {
            block_mean(y, x, |y, x| fine[[frame, y, x, channel]])
        })?);
    }
    Ok(all)
}

fn block_mean(y: usize, x: usize, fine: impl Fn(usize, usize) -> f64) -> f64 {
    (fine(2 * y, 2 * x) + fine(2 * y, 2 * x + 1) + fine(2 * y + 1, 2 * x) + fine(2 * y + 1, 2 * x + 1)) / 4.0
}

/// The pixel and the cell whose product a term is, each as frame, row and column.
fn factors(term: &Term, pairs: &[[usize; 2]]) -> [[usize; 3]; 2] {
    let [edge, row, column, y, x] = term.cell;
    [[pairs[edge][0], row, column], [pairs[edge][1], y, x]]
}

fn features(maps: &Array4<f64>, [frame, y, x]: [usize; 3]) -> ArrayView1<'_, f64> {
    maps.slice(s![frame, y, x, ..])
}

fn features_mut(maps: &mut Array4<f64>, [frame, y, x]: [usize; 3]) -> ArrayViewMut1<'_, f64> {
    maps.slice_mut(s![frame, y, x, ..])
}
