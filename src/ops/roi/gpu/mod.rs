//! A first kernel turns a chunk of ROIs into small tables that say which pixels each cell reads, and with what weights.
//! Forward applies them to every channel; backward lets each pixel gather through them. `tables.wgsl` has the layout.

mod backward;
mod forward;

use std::ops::Range;

use super::CropDialect;
use super::spec::{Sampling, Sizes, Spec, bad_batch_index, first_where};
use crate::error::Result;
use crate::primitives::THREADS;
use crate::runtime::{Buffer, Recording, kernel, params};
use crate::tensor::{Part, Rows, Tensor};

/// ROIs are taken in chunks whose largest table fits this.
const TABLE_BYTES: usize = 64 << 20;
/// `LARGE_CELL` in `tables.wgsl`.
const LARGE_CELL: u64 = 6144;
/// The words of a rotated ROI's header: its image, and the `Frame` of `frame.wgsl`.
const FRAME_HEADER_WORDS: usize = 13;
/// `ordered(0)` in `prelude.wgsl`. The key of a positive float is its bits more.
const ZERO_AREA: u32 = 1 << 31;

params! {
    pub struct RoiParams {
        batch: u32,
        channels: u32,
        height: u32,
        width: u32,
        rows: u32,
        columns: u32,
        spatial_scale: f32,
        sampling_ratio: u32,
        aligned: u32,
        first_area: u32,
        last_area: u32,
        least_area: u32,
        header_words: u32,
        pairs_per_line: u32,
        cell_height: u32,
        cell_width: u32,
        capacity: u32,
        rows_slot: u32,
        first_roi: u32,
        rois: u32,
        first_output: u32,
        first_plane: u32,
        planes: u32,
        channel_stride: u32,
        pixel_stride: u32,
        fault_slot: u32,
        large_slot: u32,
        first_cell: u32,
        first_channel: u32,
        first_row: u32,
        end_row: u32,
        continues: u32,
        is_continued: u32,
    }
}

kernel!(MEAN_LINES: RoiParams = ["common/exact", "roi/tables", "roi/rois", "roi/lines", "roi/samples", "roi/lines_mean"]);
kernel!(MAX_LINES: RoiParams = ["common/exact", "roi/tables", "roi/rois", "roi/lines", "roi/samples", "roi/lines_max"]);
kernel!(POOL_LINES: RoiParams = ["common/exact", "roi/tables", "roi/rois", "roi/lines", "roi/lines_pool"]);
kernel!(CROP_LINES: RoiParams = ["common/exact", "roi/tables", "roi/rois", "roi/lines", "roi/lines_crop"]);
kernel!(FRAMES: RoiParams = ["common/exact", "common/trigonometry", "roi/tables", "roi/rois", "roi/frames"]);

/// A checked call, with the ROIs on the device.
pub struct Job<'a> {
    spec: &'a Spec,
    sizes: &'a Sizes,
    rois: &'a Buffer,
    rows: Rows,
    fault_slot: u32,
}

/// The tables of a chunk of ROIs on one level, and the parameters that made them.
struct Tables {
    headers: Buffer,
    taps: Buffer,
    large_rois: Buffer,
    params: RoiParams,
}

/// ROIs that lie in one part of the output, or of its gradient.
struct Chunk<'a> {
    part: &'a Part,
    rois: Range<usize>,
}

impl<'a> Job<'a> {
    pub fn new(
        recording: &mut Recording,
        spec: &'a Spec,
        sizes: &'a Sizes,
        rois: &'a Tensor<f32>,
        rows: Rows,
    ) -> Result<Self> {
        let (rois, batch) = (rois.whole("rois")?, sizes.batch);
        let describe = move |row, roi: &[u32]| bad_batch_index(row, f32::from_bits(roi[0]), batch);
        let fault_slot = recording.watch_rows(rois, spec.sampling.roi_columns(), describe).index();
        Ok(Self { spec, sizes, rois, rows, fault_slot })
    }

    fn cells(&self) -> usize {
        self.spec.output_size[0] * self.spec.output_size[1]
    }

    fn level_params(&self, level: usize, channels_last: bool) -> RoiParams {
        let (spec, sizes) = (self.spec, self.sizes);
        let ([height, width], [rows, columns], ratio) = (sizes.maps[level], spec.output_size, spec.sampling_ratio);
        let [cell_height, cell_width] = [height, width].map(|size| match spec.sampling {
            Sampling::Mean if ratio > 0 => size.min(2 * ratio),
            Sampling::Mean | Sampling::Pool => size,
            Sampling::Max | Sampling::Rotated if ratio > 0 => ratio,
            Sampling::Max => size + 18,
            Sampling::Rotated => height + width + 32,
            Sampling::Crop(_) => 1,
        });
        let (header_words, pairs_per_line) = match spec.sampling {
            Sampling::Rotated => (FRAME_HEADER_WORDS, 0),
            Sampling::Mean => (1 + 2 * (rows + columns), cell_height.max(cell_width).div_ceil(2)),
            _ => (1 + 2 * (rows + columns), cell_height.max(cell_width)),
        };
        // Levels rise with the area, so the device can compare areas with bounds in place of taking a logarithm.
        let first_area_on = |level: usize| {
            ZERO_AREA
                + first_where(f32::INFINITY.to_bits() + 1, |bits| spec.level_of(f32::from_bits(bits)) >= Some(level))
        };
        RoiParams {
            batch: sizes.batch as u32,
            channels: sizes.channels as u32,
            height: height as u32,
            width: width as u32,
            rows: rows as u32,
            columns: columns as u32,
            spatial_scale: spec.scales[level],
            sampling_ratio: ratio as u32,
            aligned: spec.aligned.into(),
            first_area: if level == 0 { 0 } else { first_area_on(level) },
            last_area: if level + 1 == sizes.maps.len() { u32::MAX } else { first_area_on(level + 1) - 1 },
            least_area: if sizes.maps.len() == 1 { 0 } else { ZERO_AREA },
            header_words: header_words as u32,
            pairs_per_line: pairs_per_line as u32,
            cell_height: cell_height as u32,
            cell_width: cell_width as u32,
            capacity: self.rows.capacity as u32,
            rows_slot: self.rows.slot_index(),
            channel_stride: if channels_last { 1 } else { height * width } as u32,
            pixel_stride: if channels_last { sizes.channels } else { 1 } as u32,
            fault_slot: self.fault_slot,
            ..Default::default()
        }
    }

    /// The parts of a tensor shaped like the output, with ranges of ROIs.
    fn parts_by_roi<T: crate::Element>(&self, tensor: &Tensor<T>) -> Result<Vec<Part>> {
        let mut parts =
            tensor.parts("one ROI's output (channels times output_size)", self.sizes.channels * self.cells())?;
        if self.sizes.channels == 0 {
            // There is nothing to pool, but the batch indices are still checked.
            parts[0].range = 0..self.sizes.rois;
        }
        Ok(parts)
    }

    fn tables(&self, recording: &mut Recording, level: RoiParams, chunk: &Chunk<'_>) -> Result<Tables> {
        let count = chunk.rois.len();
        let may_be_large = u64::from(level.cell_height) * u64::from(level.cell_width) > LARGE_CELL;
        let params = RoiParams {
            first_roi: chunk.rois.start as u32,
            rois: count as u32,
            first_output: (chunk.rois.start - chunk.part.range.start) as u32,
            large_slot: if may_be_large { recording.slots(1).index() } else { 0 },
            ..level
        };
        let what = "the sampling weights of one ROI (output_size times the side of features)";
        let taps = recording.scratch(what, count * level.tap_bytes_per_roi())?;
        let headers = recording.scratch(what, 4 * count * params.header_words as usize)?;
        let large_rois = recording.scratch(what, 4 * count)?;

        let lines = match self.spec.sampling {
            Sampling::Mean => MEAN_LINES.with(params),
            Sampling::Max => MAX_LINES.with(params),
            Sampling::Pool => POOL_LINES.with(params),
            Sampling::Crop(dialect) => {
                CROP_LINES.with(params).constant("IS_NEURAL_MOTIFS", dialect == CropDialect::NeuralMotifs)
            }
            Sampling::Rotated => FRAMES.with(params),
        };
        let lines = lines.read(self.rois).write(&headers).write(&large_rois);
        match self.spec.sampling {
            Sampling::Rotated => lines.run(recording, count.div_ceil(THREADS))?,
            _ => lines
                .write(&taps)
                .run(recording, (count * (params.rows + params.columns) as usize).div_ceil(THREADS))?,
        }
        Ok(Tables { headers, taps, large_rois, params })
    }
}

impl RoiParams {
    fn tap_bytes_per_roi(&self) -> usize {
        16 * self.pairs_per_line as usize * (self.rows + self.columns) as usize
    }

    /// The most ROIs in a chunk, going by this level's tables and by another of `more_bytes` for each ROI.
    fn rois_that_fit(&self, recording: &Recording, more_bytes: usize) -> usize {
        let bytes = self.tap_bytes_per_roi().max(4 * self.header_words as usize).max(more_bytes);
        TABLE_BYTES.min(recording.device().buffer_limit()) / bytes
    }
}

fn chunks(parts: &[Part], most: usize) -> Vec<Chunk<'_>> {
    let most = most.max(1);
    let starts = parts.iter().flat_map(|part| part.range.clone().step_by(most).map(move |first| (part, first)));
    starts.map(|(part, first)| Chunk { part, rois: first..part.range.end.min(first + most) }).collect()
}
