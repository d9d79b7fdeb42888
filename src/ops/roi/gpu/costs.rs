//! The most memory and work that one ROI can take, given only the shapes.
//!
//! The host does not see the ROIs, so under an adaptive `sampling_ratio` it allows for each to cover its map.

use super::chunks::Room;
use crate::error::{Result, within_limit};
use crate::ops::roi::spec::{Sampling, Sizes, Spec};
use crate::runtime::{Device, MAX_WORKGROUPS, Work};
use crate::wgsl::roi::strips::STRIP;
use crate::wgsl::roi::tables::LARGE_CELL;

/// ROIs are taken in chunks whose largest table fits this.
const TABLE_BYTES: usize = 64 << 20;
/// The words of the `Frame` of `frame.wgsl`.
const FRAME_WORDS: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    Forward,
    Backward,
}

/// Refuses a job of which one piece that cannot be split does not fit a buffer of this device.
pub fn check_fits<T>(device: &Device, spec: &Spec, sizes: &Sizes, pass: Pass) -> Result<()> {
    let fits = |what: &str, bytes: usize| {
        within_limit(format_args!("the size in bytes of {what} on this device"), bytes, device.buffer_limit())
    };
    if sizes.rois == 0 {
        return Ok(());
    }
    let cell_bytes = if pass == Pass::Backward && sizes.channels > 0 { spec.quad_bytes::<T>() } else { size_of::<T>() };
    fits("one channel of one ROI's output or gradient (from output_size)", spec.cells() * cell_bytes)?;
    fits("a word for each image of features", if pass == Pass::Backward { sizes.batch.saturating_mul(4) } else { 0 })?;
    sizes.maps.iter().try_for_each(|&map| {
        fits("one map of features", map[0] * map[1] * size_of::<T>())?;
        fits("the weights of one ROI (output_size times the sides of features)", spec.table_bytes(map, pass))
    })
}

pub fn may_be_large(most_in_cell: [usize; 2]) -> bool {
    most_in_cell[0].saturating_mul(most_in_cell[1]) > LARGE_CELL
}

impl Spec {
    /// The most map rows and columns that a cell reads, or samples that it takes along each side.
    pub(super) fn most_in_cell(&self, [height, width]: [usize; 2]) -> [usize; 2] {
        let ratio = self.sampling_ratio;
        [height, width].map(|size| match self.sampling {
            Sampling::Mean if ratio > 0 => size.min(2 * ratio),
            Sampling::Mean | Sampling::Pool => size,
            Sampling::Max | Sampling::Rotated if ratio > 0 => ratio,
            Sampling::Max => size + 18,
            Sampling::Rotated => height + width + 32,
            Sampling::Crop(_) => 1,
        })
    }

    pub(super) fn header_words(&self) -> usize {
        2 + if self.sampling == Sampling::Rotated { FRAME_WORDS } else { 2 * self.lines() }
    }

    pub(super) fn pairs_per_line(&self, map: [usize; 2]) -> usize {
        let [rows, columns] = self.most_in_cell(map);
        match self.sampling {
            Sampling::Rotated => 0,
            Sampling::Mean => rows.max(columns).div_ceil(2),
            _ => rows.max(columns),
        }
    }

    fn lines(&self) -> usize {
        self.output_size[0] + self.output_size[1]
    }

    pub(super) fn inverse_bytes(&self, [height, width]: [usize; 2]) -> usize {
        let strips =
            if self.sampling == Sampling::Rotated { 0 } else { height.div_ceil(STRIP) + width.div_ceil(STRIP) };
        4 * STRIP * strips * (1 + self.output_size[0].max(self.output_size[1]))
    }

    /// Of the largest table.
    fn table_bytes(&self, map: [usize; 2], pass: Pass) -> usize {
        let inverse = if pass == Pass::Backward { self.inverse_bytes(map) } else { 0 };
        (16 * self.pairs_per_line(map)).saturating_mul(self.lines()).max(4 * self.header_words()).max(inverse)
    }

    /// In backward, the bytes of four channels of a cell: of its winners, or else of its gradient.
    pub(super) fn quad_bytes<T>(&self) -> usize {
        if self.sampling.takes_largest() { 32 } else { 4 * size_of::<T>() }
    }

    /// What a chunk may hold, going by its tables and by the dispatch of its large cells, which cannot be split.
    pub(super) fn room(&self, device: &Device, map: [usize; 2], pass: Pass) -> Room {
        let rois = (TABLE_BYTES.min(device.buffer_limit()) / self.table_bytes(map, pass)).min(MAX_WORKGROUPS);
        let cell = self.most_in_cell(map);
        let line_work = self.lines() as u64 * self.line_work(cell.map(|side| side as u32));
        let reduces = pass == Pass::Forward || self.sampling.takes_largest();
        let by_work = device.most_items(Work::LoadsAtWorst(self.forward_work(map))).min(u32::MAX as usize);
        let channels = if reduces && may_be_large(cell) { by_work } else { usize::MAX };
        Room { rois: rois.min(device.most_items(Work::LoadsAtWorst(line_work))), channels }
    }

    /// The work of finding one line's samples. Here and below it is counted in loads.
    pub(super) fn line_work(&self, most_in_cell: [u32; 2]) -> u64 {
        4 * u64::from(most_in_cell[0].max(most_in_cell[1])).max(self.sampling_ratio as u64).max(1)
    }

    /// The rows and columns of pixels that a ROI's lines read in all, as neighbouring lines share a few.
    fn pixels_in_lines(&self, map: [usize; 2]) -> [u64; 2] {
        [0, 1].map(|axis| (map[axis] + 3 * self.output_size[axis]) as u64)
    }

    /// The work of reducing one channel of one ROI.
    pub(super) fn forward_work(&self, map: [usize; 2]) -> u64 {
        let (pixels, cell) = (self.pixels_in_lines(map), self.most_in_cell(map));
        let taps = [0, 1].map(|axis| self.output_size[axis] as u64 * cell[axis] as u64);
        match self.sampling {
            Sampling::Mean | Sampling::Pool => taps[0].min(pixels[0]) * taps[1].min(pixels[1]),
            Sampling::Max | Sampling::Rotated if self.sampling_ratio == 0 => 2 * pixels[0] * pixels[1],
            _ => 4 * taps[0] * taps[1],
        }
    }

    /// The work of gathering one channel of one ROI.
    pub(super) fn backward_work(&self, map: [usize; 2]) -> u64 {
        let [rows, columns] = self.pixels_in_lines(map);
        match self.sampling {
            Sampling::Rotated => 4 * (rows * columns + self.forward_work(map) * u64::from(self.sampling_ratio > 0)),
            Sampling::Max | Sampling::Pool => rows * columns,
            _ => rows * (map[1] / STRIP + 2 * self.output_size[1]) as u64,
        }
    }
}
