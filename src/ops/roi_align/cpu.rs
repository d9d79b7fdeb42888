use ndarray::{Array4, ArrayRef2, ArrayRef4, ArrayView2, s};

use super::{RoiAlignOptions, bad_batch_index, check};
use crate::element::Float;
use crate::error::Result;

/// The reference for [`Device::roi_align`](crate::Device::roi_align), with the same arguments and errors.
pub fn roi_align<T: Float>(
    features: &ArrayRef4<T>,
    rois: &ArrayRef2<f32>,
    options: impl Into<RoiAlignOptions>,
) -> Result<Array4<T>> {
    let options = options.into();
    let sizes = check(features.shape(), rois.shape(), &options)?;
    let mut output = Array4::default(sizes.output);
    for (row, (roi, mut pooled)) in rois.outer_iter().zip(output.outer_iter_mut()).enumerate() {
        let image = roi[0] as usize;
        if image as f32 != roi[0] || image >= sizes.batch {
            return Err(bad_batch_index(row, roi[0], sizes.batch));
        }
        let ys = samples_of_cells(roi[2], roi[4], options.output_size[0], sizes.map[0], &options);
        let xs = samples_of_cells(roi[1], roi[3], options.output_size[1], sizes.map[1], &options);
        for (map, mut cells) in features.slice(s![image, .., .., ..]).outer_iter().zip(pooled.outer_iter_mut()) {
            for ((i, j), cell) in cells.indexed_iter_mut() {
                let samples = ys[i].iter().flat_map(|y| xs[j].iter().map(move |x| (y, x)));
                *cell =
                    T::narrow(samples.fold(0.0, |sum, (y, x)| sum + y.share * x.share * bilinear(&map, y.at, x.at)));
            }
        }
    }
    Ok(output)
}

/// A position on one axis of the map, and its share of a cell's average.
struct Sample {
    at: f64,
    share: f64,
}

/// For each cell along one axis, its samples that lie on the map. The others are zeros, and add nothing.
fn samples_of_cells(low: f32, high: f32, cells: usize, size: usize, options: &RoiAlignOptions) -> Vec<Vec<Sample>> {
    let shift = if options.aligned { 0.5 } else { 0.0 };
    let start = low * options.spatial_scale - shift;
    let length = (high * options.spatial_scale - shift) - start;
    let bin = if options.aligned { length } else { length.max(1.0) } / cells as f32;
    let count = if options.sampling_ratio > 0 { options.sampling_ratio as f32 } else { bin.ceil() };

    let samples_of_cell = |cell: usize| {
        if !length.is_finite() || count <= 0.0 {
            return vec![];
        }
        let position = |sample: u32| (start + cell as f32 * bin) + ((sample as f32 + 0.5) * bin) / count;
        // An adaptive cell may have billions of samples. They ascend a pixel at a time, so few can be on the map.
        let mut candidates = 0..(count as u32).min(1 << 30);
        if options.sampling_ratio <= 0 {
            candidates.start = first_where(candidates.end, |sample| position(sample) >= -1.0);
            candidates.end = candidates.end.min(candidates.start + size as u32 + 16);
        }
        let on_map = candidates.map(position).filter(|at| (-1.0..=size as f32).contains(at));
        let clamped: Vec<f64> = on_map.map(|at| f64::from(at).clamp(0.0, (size - 1) as f64)).collect();
        // Interpolation is linear between two pixels, so the samples there can stand together at their mean.
        let between_pixels = clamped.chunk_by(|a, b| a.floor() == b.floor());
        let merge = |run: &[f64]| Sample {
            at: run.iter().sum::<f64>() / run.len() as f64,
            share: run.len() as f64 / f64::from(count),
        };
        between_pixels.map(merge).collect()
    };
    (0..cells).map(samples_of_cell).collect()
}

/// The first number below `end` that passes a test which stays true from there on, or else `end`.
fn first_where(mut end: u32, passes: impl Fn(u32) -> bool) -> u32 {
    let mut start = 0;
    while start < end {
        let middle = start.midpoint(end);
        if passes(middle) { end = middle } else { start = middle + 1 }
    }
    start
}

fn bilinear<T: Float>(map: &ArrayView2<'_, T>, y: f64, x: f64) -> f64 {
    let (top, left) = (y as usize, x as usize);
    let (bottom, right) = ((top + 1).min(map.nrows() - 1), (left + 1).min(map.ncols() - 1));
    let (down, across) = (y - top as f64, x - left as f64);
    let along = |row| (1.0 - across) * map[[row, left]].widen() + across * map[[row, right]].widen();
    (1.0 - down) * along(top) + down * along(bottom)
}
