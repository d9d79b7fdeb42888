//! Where a rotated ROI is sampled. Pairs hold y, or the ROI's own height, first.

use std::ops::Range;

use super::{Grid, Sample, Tap};
use crate::ops::roi::spec::{Spec, first_where};

/// A ROI with a scaled value past 2^120 counts as non-finite: sums of its positions could overflow.
const FARTHEST: f32 = f32::from_bits(0x7b80_0000);

pub struct Frame {
    centre: [f64; 2],
    sin: f64,
    cos: f64,
    grids: [Grid; 2],
    size: [usize; 2],
    is_adaptive: bool,
}

impl Frame {
    pub fn new([cx, cy, w, h, angle]: [f32; 5], size: [usize; 2], spec: &Spec) -> Option<Self> {
        let scaled = [cy, cx, h, w].map(|value| value * spec.scales[0]);
        let grid = |axis: usize| {
            let length = if spec.aligned { scaled[2 + axis] } else { scaled[2 + axis].max(1.0) };
            Grid::new(-length / 2.0, length, spec.output_size[axis], spec)
        };
        let centre = [0, 1].map(|axis| f64::from(scaled[axis] - if spec.aligned { 0.5 } else { 0.0 }));
        let (sin, cos) = f64::from(angle).sin_cos();
        let frame = Self { centre, sin, cos, grids: [0, 1].map(grid), size, is_adaptive: spec.sampling_ratio == 0 };
        (angle.is_finite() && scaled.iter().all(|value| value.abs() <= FARTHEST)).then_some(frame)
    }

    pub fn visit(&self, [row, column]: [usize; 2], mut visit: impl FnMut(Sample)) {
        let [height, width] = self.size.map(|side| side as f64);
        let [cy, cx] = self.centre;
        let corners = [(-1.0, -1.0), (-1.0, width), (height, -1.0), (height, width)];
        let map_vs = corners.map(|(y, x)| (y - cy) * self.cos - (x - cx) * self.sin);
        for down in self.samples_within(0, row, span(&map_vs)) {
            let v = f64::from(self.grids[0].position(row, down));
            let (y0, x0) = (cy + v * self.cos, cx - v * self.sin);
            let crossing =
                |from: f64, slope: f64, size: f64| span(&[(-1.5 - from) / slope, (size + 0.5 - from) / slope]);
            let (by_y, by_x) = (crossing(y0, self.sin, height), crossing(x0, self.cos, width));
            for across in self.samples_within(1, column, by_y.start.max(by_x.start)..by_y.end.min(by_x.end)) {
                let u = f64::from(self.grids[1].position(column, across));
                let tap = |axis: usize, at: f64| {
                    Tap::aligning(at as f32, self.size[axis], 1.0 / f64::from(self.grids[axis].count))
                };
                visit(Sample { y: tap(0, y0 + u * self.sin), x: tap(1, x0 + u * self.cos) });
            }
        }
    }

    /// A cell's samples along one of the ROI's axes, without the adaptive ones that are well outside `offsets`.
    fn samples_within(&self, axis: usize, cell: usize, offsets: Range<f64>) -> Range<u32> {
        let grid = self.grids[axis];
        if !self.is_adaptive {
            return 0..grid.samples();
        }
        let first_past =
            |offset: f64| first_where(grid.samples(), |sample| f64::from(grid.position(cell, sample)) > offset);
        let start = first_past(offsets.start - 1.0);
        // In a cell of millions of pixels, rounding may bunch the samples up.
        start..first_past(offsets.end + 1.0).min(start + 2 * (self.size[0] + self.size[1]) as u32 + 32)
    }
}

fn span(values: &[f64]) -> Range<f64> {
    values.iter().fold(f64::INFINITY..f64::NEG_INFINITY, |span, &value| span.start.min(value)..span.end.max(value))
}
