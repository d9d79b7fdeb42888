//! The reference: a cell is a list of bilinear samples, which are added up or of which the largest is taken.

mod rotated;
mod upright;

use ndarray::{Array4, ArrayRef2, ArrayRef4, ArrayView2, ArrayView4, s};

use super::calls::Maps;
use super::spec::{Sampling, Sizes, Spec, bad_batch_index};
use crate::element::Float;
use crate::error::Result;
use crate::ops::shapes_of;
use crate::{fallible, interrupt};

pub fn pool_regions<T: Float>(features: &[ArrayView4<'_, T>], rois: &ArrayRef2<f32>, spec: &Spec) -> Result<Array4<T>> {
    let sizes = spec.check(&shapes_of(features), rois.shape())?;
    let mut output = fallible::zeros(sizes.output)?;
    for (row, mut pooled) in output.outer_iter_mut().enumerate() {
        let Some(region) = Region::new(rois, row, spec, &sizes)? else { continue };
        let maps = features[region.level].slice(s![region.image, .., .., ..]);
        for (map, mut cells) in maps.outer_iter().zip(pooled.outer_iter_mut()) {
            for (cell, value) in cells.indexed_iter_mut() {
                interrupt::check()?;
                let mut result = 0.0;
                if spec.sampling.takes_largest() {
                    result = region.largest(cell, &map).0;
                } else {
                    region.visit(cell, |sample| result += sample.share() * sample.value(&map));
                }
                *value = T::narrow(result);
            }
        }
    }
    Ok(output)
}

pub fn spread_regions<T: Float>(
    grad_output: &ArrayRef4<T>,
    maps: Maps<&ArrayRef4<T>>,
    rois: &ArrayRef2<f32>,
    spec: &Spec,
) -> Result<Vec<Array4<T>>> {
    let sizes = spec.check_backward(grad_output.shape(), &maps.shapes, rois.shape())?;
    let mut sums: Vec<Array4<f64>> =
        fallible::try_collect((0..sizes.maps.len()).map(|level| fallible::zeros(sizes.features(level))))?;
    for (row, gradients) in grad_output.outer_iter().enumerate() {
        let Some(region) = Region::new(rois, row, spec, &sizes)? else { continue };
        for (channel, cells) in gradients.outer_iter().enumerate() {
            let plane = s![region.image, channel, .., ..];
            let (mut sum, map) =
                (sums[region.level].slice_mut(plane), maps.values.map(|features| features.slice(plane)));
            for (cell, gradient) in cells.indexed_iter() {
                interrupt::check()?;
                let mut spread = |sample: Sample| {
                    for (pixel, weight) in sample.weights().into_iter().filter(|&(_, weight)| weight != 0.0) {
                        sum[pixel] += weight * gradient.widen();
                    }
                };
                match &map {
                    Some(map) => region.largest(cell, map).1.into_iter().for_each(spread),
                    None => region.visit(cell, &mut spread),
                }
            }
        }
    }
    sums.into_iter().map(|sum| fallible::map(&sum, T::narrow)).collect()
}

/// A sample's place on one axis: `fraction` of the way from pixel `low` to pixel `high`.
#[derive(Clone, Copy)]
struct Tap {
    low: usize,
    high: usize,
    fraction: f64,
    /// This axis's factor of the sample's weight in its cell. It is 0 off the map.
    share: f64,
}

impl Tap {
    const OFF_MAP: Self = Self { low: 0, high: 0, fraction: 0.0, share: 0.0 };

    /// `position` must be from 0 to the last pixel.
    fn at(position: f64, share: f64) -> Self {
        Self { low: position as usize, high: position.ceil() as usize, fraction: position - position.floor(), share }
    }

    /// ROIAlign's rule: the border pixels reach one pixel further out, and beyond that lie zeros.
    fn aligning(position: f32, size: usize, share: f64) -> Self {
        if (-1.0..=size as f32).contains(&position) {
            Self::at(f64::from(position).clamp(0.0, (size - 1) as f64), share)
        } else {
            Self::OFF_MAP
        }
    }
}

#[derive(Clone, Copy)]
struct Sample {
    y: Tap,
    x: Tap,
}

impl Sample {
    fn share(self) -> f64 {
        self.y.share * self.x.share
    }

    fn value<T: Float>(self, map: &ArrayView2<'_, T>) -> f64 {
        let between = |tap: Tap, value: &dyn Fn(usize) -> f64| {
            let low = value(tap.low);
            if tap.fraction == 0.0 { low } else { low + tap.fraction * (value(tap.high) - low) }
        };
        if self.share() == 0.0 {
            0.0
        } else {
            between(self.y, &|row| between(self.x, &|column| map[[row, column]].widen()))
        }
    }

    fn weights(self) -> [([usize; 2], f64); 4] {
        let [ys, xs] = [self.y, self.x].map(|tap| [(tap.low, 1.0 - tap.fraction), (tap.high, tap.fraction)]);
        [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(i, j)| ([ys[i].0, xs[j].0], self.share() * ys[i].1 * xs[j].1))
    }
}

/// One ROI on its map.
struct Region {
    image: usize,
    level: usize,
    layout: Layout,
}

enum Layout {
    /// The taps of each row of cells, and of each column.
    Upright([Vec<Vec<Tap>>; 2]),
    Rotated(rotated::Frame),
}

impl Region {
    /// `None` if the ROI gives zeros.
    fn new(rois: &ArrayRef2<f32>, row: usize, spec: &Spec, sizes: &Sizes) -> Result<Option<Self>> {
        let roi = rois.row(row);
        let image = roi[0] as usize;
        if image as f32 != roi[0] || image >= sizes.batch {
            return Err(bad_batch_index(row, roi[0], sizes.batch));
        }
        if spec.sampling == Sampling::Rotated {
            let frame = rotated::Frame::new([1, 2, 3, 4, 5].map(|column| roi[column]), sizes.maps[0], spec);
            return Ok(frame.map(|frame| Self { image, level: 0, layout: Layout::Rotated(frame) }));
        }
        let Some(level) = spec.level_by_area()((roi[3] - roi[1]) * (roi[4] - roi[2])) else { return Ok(None) };
        let along = |axis: usize| upright::Side {
            ends: [roi[2 - axis], roi[4 - axis]],
            scale: spec.scales[level],
            cells: spec.output_size[axis],
            size: sizes.maps[level][axis],
        };
        Ok(Some(Self { image, level, layout: Layout::Upright([along(0).taps(spec)?, along(1).taps(spec)?]) }))
    }

    /// Goes through a cell's samples, with y the slow index.
    fn visit(&self, (row, column): (usize, usize), mut visit: impl FnMut(Sample)) {
        match &self.layout {
            Layout::Upright([ys, xs]) => {
                ys[row].iter().for_each(|&y| xs[column].iter().for_each(|&x| visit(Sample { y, x })))
            }
            Layout::Rotated(frame) => frame.visit([row, column], visit),
        }
    }

    /// A cell's largest value, or 0 if it has no samples, and the first sample with that value.
    fn largest<T: Float>(&self, cell: (usize, usize), map: &ArrayView2<'_, T>) -> (f64, Option<Sample>) {
        let mut best = None;
        self.visit(cell, |sample| {
            let best = best.get_or_insert((f32::MIN, None));
            let value = sample.value(map) as f32;
            if value > best.0 {
                *best = (value, Some(sample));
            }
        });
        best.map_or((0.0, None), |(value, winner)| (value.into(), winner))
    }
}

/// How ROIAlign lays out the samples along one side of a ROI. Every operation is in `f32`, in this order.
#[derive(Clone, Copy)]
struct Grid {
    start: f32,
    bin: f32,
    /// In each cell. It is 0 or less if there are none.
    count: f32,
}

impl Grid {
    fn new(start: f32, length: f32, cells: usize, spec: &Spec) -> Self {
        let bin = length / cells as f32;
        Self { start, bin, count: if spec.sampling_ratio > 0 { spec.sampling_ratio as f32 } else { bin.ceil() } }
    }

    /// Further samples than these, in a cell of over a billion pixels, are too light to matter.
    fn samples(self) -> u32 {
        (self.count as u32).min(1 << 30)
    }

    fn position(self, cell: usize, sample: u32) -> f32 {
        (self.start + cell as f32 * self.bin) + ((sample as f32 + 0.5) * self.bin) / self.count
    }
}
