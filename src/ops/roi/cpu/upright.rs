//! Where each kind of op samples an upright ROI, one axis at a time. All arithmetic is in `f32`, in the order written.

use super::{Grid, Tap};
use crate::error::Result;
use crate::fallible;
use crate::ops::roi::spec::{CropDialect, Sampling, Spec, first_where};

/// One axis of a ROI.
pub struct Side {
    /// In image pixels.
    pub ends: [f32; 2],
    pub scale: f32,
    pub cells: usize,
    /// Of the map.
    pub size: usize,
}

impl Side {
    /// The taps of each cell.
    pub fn taps(&self, spec: &Spec) -> Result<Vec<Vec<Tap>>> {
        let [low, high] = self.ends.map(|end| end * self.scale);
        let of_cell = |cell| match spec.sampling {
            _ if !(high - low).is_finite() => Ok(vec![]),
            Sampling::Max => Ok(self.aligned_samples(cell, [low, high], spec)?.0),
            Sampling::Mean | Sampling::Rotated => {
                let (samples, count) = self.aligned_samples(cell, [low, high], spec)?;
                merge(samples, count)
            }
            Sampling::Pool => self.covered_pixels(cell, [low, high]),
            Sampling::Crop(CropDialect::NeuralMotifs) => fallible::collect(self.neural_motifs_sample(cell)),
            Sampling::Crop(CropDialect::FasterRcnnPytorch) => {
                fallible::collect(self.faster_rcnn_sample(cell, [low, high]))
            }
        };
        fallible::try_collect((0..self.cells).map(of_cell))
    }

    /// A cell's samples, with fewer of those off the map, and how many it really has.
    fn aligned_samples(&self, cell: usize, [low, high]: [f32; 2], spec: &Spec) -> Result<(Vec<Tap>, f32)> {
        let shift = if spec.aligned { 0.5 } else { 0.0 };
        let (start, length) = (low - shift, (high - shift) - (low - shift));
        let grid = Grid::new(start, if spec.aligned { length } else { length.max(1.0) }, self.cells, spec);
        let mut near = 0..grid.samples();
        if spec.sampling_ratio == 0 {
            // An adaptive cell may have billions of samples. They ascend a pixel at a time, so few can be on the map.
            near.start = first_where(near.end, |sample| grid.position(cell, sample) >= -1.0);
            near.end = near.end.min(near.start + self.size as u32 + 16);
        }
        let [before, after] = [near.start > 0, near.end < grid.samples()].map(|any| any.then_some(Tap::OFF_MAP));
        let near = near.map(|sample| Tap::aligning(grid.position(cell, sample), self.size, 1.0));
        let mut taps = fallible::collect(before.into_iter().chain(near).chain(after))?;
        taps.dedup_by(|a, b| a.share + b.share == 0.0);
        Ok((taps, grid.count))
    }

    fn covered_pixels(&self, cell: usize, [low, high]: [f32; 2]) -> Result<Vec<Tap>> {
        let start = low.round();
        let bin = ((high.round() - start) + 1.0).max(1.0) / self.cells as f32;
        let edges = [(cell as f32 * bin).floor(), ((cell + 1) as f32 * bin).ceil()];
        let [first, end] = edges.map(|edge| ((start + edge) as usize).min(self.size));
        fallible::collect((first..end).map(|pixel| Tap::at(pixel as f64, 1.0)))
    }

    fn neural_motifs_sample(&self, cell: usize) -> Option<Tap> {
        let last = (self.size - 1) as f32;
        let [a, b] = self.ends.map(|end| end / (last / self.scale));
        let position = match self.cells {
            1 => (0.5 * (a + b)) * last,
            cells => a * last + cell as f32 * (((b - a) * last) / (cells - 1) as f32),
        };
        (0.0..=last).contains(&position).then(|| Tap::at(position.into(), 1.0))
    }

    fn faster_rcnn_sample(&self, cell: usize, [low, high]: [f32; 2]) -> Option<Tap> {
        let position = cell as f32 * (((high - low) + 1.0).max(0.0) / (self.cells - 1) as f32) + low;
        let low = (position as usize).min(self.size - 2);
        let tap = Tap { low, high: low + 1, fraction: f64::from(position) - low as f64, share: 1.0 };
        (0.0..self.size as f32).contains(&position).then_some(tap)
    }
}

/// Interpolation is linear between two pixels, so in an average the samples there can stand together at their mean.
fn merge(mut samples: Vec<Tap>, count: f32) -> Result<Vec<Tap>> {
    samples.retain(|sample| sample.share != 0.0);
    let together = |run: &[Tap]| {
        let fraction = run.iter().map(|tap| tap.fraction).sum::<f64>() / run.len() as f64;
        Tap::at(run[0].low as f64 + fraction, run.len() as f64 / f64::from(count))
    };
    fallible::collect(samples.chunk_by(|a, b| a.low == b.low).map(together))
}
