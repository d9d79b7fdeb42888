//! A first kernel turns a chunk of ROIs into small tables that say which pixels each cell reads, and with what weights.
//! Forward applies them to every channel; backward lets each pixel gather through them. `tables.wgsl` has the layout.

mod backward;
mod chunks;
mod costs;
mod forward;

use std::ops::Range;

use self::chunks::{Chunk, RoiPart, Room};
pub use self::costs::{Pass, check_fits};
use super::CropDialect;
use super::spec::{Sampling, Sizes, Spec, bad_batch_index};
use crate::element::Float;
use crate::error::Result;
use crate::ops::parts_of_rows;
use crate::primitives::THREADS;
use crate::runtime::{Buffer, Recording, Work, kernel};
use crate::tensor::{Part, Rows, Tensor};
pub use crate::wgsl::roi::tables::Params as RoiParams;

/// The levels of a pyramid that one set of tables can serve.
const LEVELS_AT_ONCE: usize = 4;
/// `ordered(0)` in `prelude.wgsl`. The key of a positive float is its bits more.
const ZERO_AREA: u32 = 1 << 31;

kernel!(MEAN_LINES: RoiParams = "roi/lines_mean");
kernel!(MAX_LINES: RoiParams = "roi/lines_max");
kernel!(POOL_LINES: RoiParams = "roi/lines_pool");
kernel!(CROP_LINES: RoiParams = "roi/lines_crop");
kernel!(FRAMES: RoiParams = "roi/frames");

/// A checked call, with the ROIs on the device.
pub struct Job<'a> {
    spec: &'a Spec,
    sizes: &'a Sizes,
    rois: Vec<RoiPart>,
    rows: Rows,
    /// The key of the largest area on each level. Levels rise with the area, so the device needs no logarithm.
    last_areas: Vec<u32>,
}

/// The tables of a chunk of ROIs on some levels, and the parameters that made them.
struct Tables {
    headers: Buffer,
    taps: Buffer,
    large_rois: Buffer,
    params: RoiParams,
}

impl<'a> Job<'a> {
    pub fn new(
        recording: &mut Recording,
        spec: &'a Spec,
        sizes: &'a Sizes,
        rois: &Tensor<f32>,
        rows: Rows,
    ) -> Result<Self> {
        let (columns, batch) = (spec.sampling.roi_columns(), sizes.batch);
        let watched = |part: Part| {
            let first = part.range.start;
            let describe = move |row, roi: &[u32]| bad_batch_index(first + row, f32::from_bits(roi[0]), batch);
            RoiPart { fault_slot: recording.watch_rows(&part.buffer, columns, describe).index(), part }
        };
        let rois = parts_of_rows(rois, "one of the rois", rows)?.into_iter().map(watched).collect();
        let last_areas = spec.later_levels_start().map(|bits| ZERO_AREA + bits - 1).chain([u32::MAX]).collect();
        Ok(Self { spec, sizes, rois, rows, last_areas })
    }

    /// The parameters of up to [`LEVELS_AT_ONCE`] levels. Kernels that take one level take the first.
    fn level_params(&self, levels: Range<usize>, channels_last: bool) -> RoiParams {
        let (spec, sizes) = (self.spec, self.sizes);
        let lanes: [usize; LEVELS_AT_ONCE] = std::array::from_fn(|lane| (levels.start + lane).min(levels.end - 1));
        let ([height, width], largest) = (sizes.maps[levels.start], self.largest_map(levels.clone()));
        let [cell_height, cell_width] = spec.most_in_cell(largest).map(|side| side as u32);
        RoiParams {
            scales: lanes.map(|level| spec.scales[level]),
            heights: lanes.map(|level| sizes.maps[level][0] as u32),
            widths: lanes.map(|level| sizes.maps[level][1] as u32),
            last_areas: lanes.map(|level| self.last_areas[level]),
            first_area: levels.start.checked_sub(1).map_or(0, |before| self.last_areas[before] + 1),
            least_area: if sizes.maps.len() == 1 { 0 } else { ZERO_AREA },
            batch: sizes.batch as u32,
            channels: sizes.channels as u32,
            height: height as u32,
            width: width as u32,
            rows: spec.output_size[0] as u32,
            columns: spec.output_size[1] as u32,
            sampling_ratio: spec.sampling_ratio as u32,
            aligned: spec.aligned.into(),
            header_words: spec.header_words() as u32,
            pairs_per_line: spec.pairs_per_line(largest) as u32,
            cell_height,
            cell_width,
            capacity: self.rows.capacity as u32,
            rows_slot: self.rows.slot_index(),
            channel_stride: if channels_last { 1 } else { height * width } as u32,
            pixel_stride: if channels_last { sizes.channels } else { 1 } as u32,
            ..Default::default()
        }
    }

    /// A height and a width that none of these levels exceeds.
    fn largest_map(&self, levels: Range<usize>) -> [usize; 2] {
        self.sizes.maps[levels].iter().fold([0; 2], |[height, width], map| [height.max(map[0]), width.max(map[1])])
    }

    /// The parts of a tensor shaped like the output, with ranges that count the channels of all ROIs.
    fn parts_by_channel<T: Float>(&self, tensor: &Tensor<T>) -> Result<Vec<Part>> {
        tensor.parts("one channel of one ROI's output", self.spec.cells())
    }

    fn chunks<'b>(&'b self, cells: &'b [Part], room: Room) -> Vec<Chunk<'b>> {
        chunks::chunks(&self.rois, cells, self.sizes.channels, room)
    }

    fn planes_of<T: Float>(&self, features: &Tensor<T>, level: usize) -> Result<Vec<Part>> {
        let mut parts = features.parts("one map of features", self.sizes.maps[level].iter().product())?;
        parts.retain(|part| !part.range.is_empty());
        Ok(parts)
    }

    fn tables(&self, recording: &mut Recording, levels: RoiParams, chunk: &Chunk<'_>) -> Result<Tables> {
        let count = chunk.rois.len();
        let may_be_large = costs::may_be_large([levels.cell_height, levels.cell_width].map(|side| side as usize));
        let params = RoiParams {
            first_roi: chunk.rois.start as u32,
            first_bound_roi: chunk.source.part.range.start as u32,
            rois: count as u32,
            first_channel: chunk.channels.start as u32,
            end_channel: chunk.channels.end as u32,
            first_output: chunk.offset as u32,
            fault_slot: chunk.source.fault_slot,
            large_slot: if may_be_large { recording.slots(1).index() } else { 0 },
            ..levels
        };
        let lines_in_chunk = count * (params.rows + params.columns) as usize;
        let taps = recording.scratch("the ROIs' weights", 16 * params.pairs_per_line as usize * lines_in_chunk)?;
        let headers = recording.scratch("the ROIs' headers", 4 * count * params.header_words as usize)?;
        let large_rois = recording.scratch("the large ROIs", 4 * count)?;

        let lines = match self.spec.sampling {
            Sampling::Mean => MEAN_LINES.with(params),
            Sampling::Max => MAX_LINES.with(params),
            Sampling::Pool => POOL_LINES.with(params),
            Sampling::Crop(dialect) => {
                CROP_LINES.with(params).constant("IS_NEURAL_MOTIFS", dialect == CropDialect::NeuralMotifs)
            }
            Sampling::Rotated => FRAMES.with(params),
        };
        let lines =
            lines.read("rois", &chunk.source.part.buffer).write("headers", &headers).write("large_rois", &large_rois);
        let (lines, invocations) = match self.spec.sampling {
            Sampling::Rotated => (lines, count),
            _ => (lines.write("taps", &taps), lines_in_chunk),
        };
        let work = self.spec.line_work([params.cell_height, params.cell_width]);
        recording.spend(invocations, Work::LoadsAtWorst(work));
        lines.run(recording, invocations.div_ceil(THREADS))?;
        Ok(Tables { headers, taps, large_rois, params })
    }
}

impl RoiParams {
    fn map(&self) -> [usize; 2] {
        [self.height as usize, self.width as usize]
    }
}
