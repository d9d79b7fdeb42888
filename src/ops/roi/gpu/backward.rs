//! Gathering each pixel's gradient, in a fixed order.
//!
//! A pass takes some rows of cells of a chunk of ROIs: as many as the tables hold and one pixel may loop over, should
//! they all touch it. On a GPU one pass usually does.

use super::{Chunk, Job, RoiParams, Tables, chunks};
use crate::element::Float;
use crate::error::Result;
use crate::ops::roi::spec::Sampling;
use crate::primitives::{MatrixStack, THREADS, transpose, zeros};
use crate::runtime::{Buffer, Recording, kernel};
use crate::tensor::Tensor;

/// `TILE_HEIGHT` and `TILE_WIDTH` in `tiles.wgsl`, and the channels that a workgroup of `gather.wgsl` takes.
const TILE: [usize; 2] = [4, 8];
const TILE_CHANNELS: usize = 32;
/// Each invocation of a workgroup loads one word of a band.
const MAX_CHUNK: usize = 32 * THREADS;
/// The room for a chunk's transposed gradients, and for its winners.
const CELL_BYTES: usize = 256 << 20;

kernel!(BANDS: RoiParams = ["roi/tables", "roi/tiles", "roi/spans", "roi/bands"]);
kernel!(ROTATED_BANDS: RoiParams = ["common/trigonometry", "roi/tables", "roi/tiles", "roi/frame", "roi/spans_rotated", "roi/bands"]);
kernel!(INVERT: RoiParams = ["roi/tables", "roi/tiles", "roi/spans", "roi/invert"]);
kernel!(GATHER: RoiParams = ["roi/tables", "roi/tiles", "roi/share_upright", "roi/gather"] for Float);
kernel!(ROTATED_GATHER: RoiParams = ["common/trigonometry", "roi/tables", "roi/tiles", "roi/frame", "roi/share_rotated", "roi/gather"] for Float);

/// Consecutive planes of one level's gradient, few enough that their running sums fit a buffer.
struct Window {
    output: Buffer,
    running_sums: Buffer,
    first_plane: usize,
    planes: usize,
    /// The planes before these in `output`.
    offset: usize,
}

/// What `gather.wgsl` reads for one chunk of ROIs on one level.
struct Sources<'a> {
    gradients: &'a Buffer,
    bands: Buffer,
    /// The inverse of the taps, or the frames of rotated ROIs.
    geometry: Buffer,
    winners: Option<Buffer>,
}

impl Job<'_> {
    pub fn backward<T: Float>(
        &self,
        recording: &mut Recording,
        grad_output: &Tensor<T>,
        features: Option<&Tensor<T>>,
    ) -> Result<Vec<Tensor<T>>> {
        let levels = 0..self.sizes.maps.len();
        if self.sizes.rois == 0 {
            return levels.map(|level| zeros(recording, &self.sizes.features(level))).collect();
        }
        let outputs =
            levels.clone().map(|level| recording.output(&self.sizes.features(level))).collect::<Result<Vec<_>>>()?;
        let channels_last = features.is_some_and(Tensor::is_channels_last);
        let params: Vec<_> = levels.clone().map(|level| self.level_params(level, channels_last)).collect();
        let (rows, steps) = (self.spec.output_size[0], recording.device().adapter().loop_budget());
        let rows_in_pass = (steps / self.spec.steps_in_row()).clamp(1, rows);
        let most_rois =
            self.rois_in_chunk::<T>(recording, &params).min(steps / (rows_in_pass * self.spec.steps_in_row() + 1));
        let parts = self.parts_by_roi(grad_output)?;
        let chunks = chunks(&parts, most_rois);
        let is_one_pass = chunks.len() == 1 && rows_in_pass == rows;
        let windows = levels
            .map(|level| self.windows(recording, &outputs[level], level, is_one_pass))
            .collect::<Result<Vec<_>>>()?;

        for (index, chunk) in chunks.iter().enumerate() {
            let gradients = self.channels_last_gradients::<T>(recording, chunk)?;
            for (&level, windows) in params.iter().zip(&windows) {
                let tables = self.tables(recording, level, chunk)?;
                let sources = self.sources(recording, &tables, &gradients, features)?;
                for first_row in (0..rows).step_by(rows_in_pass) {
                    let end_row = rows.min(first_row + rows_in_pass);
                    let pass = RoiParams {
                        first_row: first_row as u32,
                        end_row: end_row as u32,
                        continues: (index > 0 || first_row > 0).into(),
                        is_continued: (index + 1 < chunks.len() || end_row < rows).into(),
                        ..tables.params
                    };
                    windows.iter().try_for_each(|window| self.gather::<T>(recording, pass, &sources, window))?;
                }
            }
        }
        Ok(outputs)
    }

    fn rois_in_chunk<T>(&self, recording: &Recording, levels: &[RoiParams]) -> usize {
        let element_bytes = if self.spec.sampling.takes_largest() { 8 } else { size_of::<T>() };
        let cell_bytes = element_bytes * self.cells() * self.sizes.channels.max(1).next_multiple_of(4);
        let by_tables = levels
            .iter()
            .map(|level| level.rois_that_fit(recording, self.inverse_bytes_per_roi(level).max(self.band_count(level))));
        by_tables.fold(MAX_CHUNK.min(CELL_BYTES.min(recording.device().buffer_limit()) / cell_bytes), usize::min)
    }

    fn inverse_bytes_per_roi(&self, level: &RoiParams) -> usize {
        let records = if self.spec.sampling == Sampling::Rotated { 0 } else { level.height + level.width };
        4 * records as usize * (1 + level.rows.max(level.columns) as usize)
    }

    fn band_count(&self, level: &RoiParams) -> usize {
        self.sizes.batch + (level.height as usize).div_ceil(TILE[0]) + (level.width as usize).div_ceil(TILE[1])
    }

    fn windows<T: Float>(
        &self,
        recording: &mut Recording,
        output: &Tensor<T>,
        level: usize,
        is_one_pass: bool,
    ) -> Result<Vec<Window>> {
        let plane_bytes = 4 * self.sizes.maps[level].iter().product::<usize>();
        let most = if is_one_pass { usize::MAX } else { (recording.device().buffer_limit() / plane_bytes).max(1) };
        let mut windows = vec![];
        for part in self.planes_of(output, level)? {
            for first_plane in part.range.clone().step_by(most) {
                let planes = most.min(part.range.end - first_plane);
                let running_sums = recording
                    .scratch("one map of features in f32", if is_one_pass { 0 } else { planes * plane_bytes })?;
                let offset = first_plane - part.range.start;
                windows.push(Window { output: part.buffer.clone(), running_sums, first_plane, planes, offset });
            }
        }
        Ok(windows)
    }

    fn channels_last_gradients<T: Float>(&self, recording: &mut Recording, chunk: &Chunk<'_>) -> Result<Buffer> {
        let first = chunk.part.range.start;
        let range = chunk.rois.start - first..chunk.rois.end - first;
        transpose::<T>(
            recording,
            &chunk.part.buffer,
            MatrixStack { range, rows: self.sizes.channels, columns: self.cells() },
        )
    }

    fn sources<'b, T: Float>(
        &self,
        recording: &mut Recording,
        tables: &Tables,
        gradients: &'b Buffer,
        features: Option<&Tensor<T>>,
    ) -> Result<Sources<'b>> {
        let (params, rois) = (tables.params, tables.params.rois as usize);
        let is_rotated = self.spec.sampling == Sampling::Rotated;
        let what = "the weights of one ROI's gradient (output_size times the sides of features)";
        let bands = recording.scratch(what, 4 * self.band_count(&params) * rois.div_ceil(32))?;
        let find_bands =
            if is_rotated { &ROTATED_BANDS } else { &BANDS }.with(params).read(&tables.headers).write(&bands);
        find_bands.run(recording, self.band_count(&params) * rois.div_ceil(THREADS))?;
        if is_rotated {
            return Ok(Sources { gradients, bands, geometry: tables.headers.clone(), winners: None });
        }

        let inverse = recording.scratch(what, rois * self.inverse_bytes_per_roi(&params))?;
        let invert =
            INVERT.with(params).constant("NEEDS_WEIGHTS", features.is_none()).read(&tables.headers).read(&tables.taps);
        invert.write(&inverse).run(recording, (rois * (params.height + params.width) as usize).div_ceil(THREADS))?;
        let winners = features.map(|features| {
            let bytes = 32 * rois * self.cells() * self.sizes.channels.div_ceil(4);
            let winners = recording.scratch("one ROI's maxima (channels times output_size)", bytes)?;
            self.find_winners(recording, tables, features, &winners).map(|()| winners)
        });
        Ok(Sources { gradients, bands, geometry: inverse, winners: winners.transpose()? })
    }

    fn gather<T: Float>(
        &self,
        recording: &mut Recording,
        pass: RoiParams,
        sources: &Sources<'_>,
        window: &Window,
    ) -> Result<()> {
        let params = RoiParams {
            first_plane: window.first_plane as u32,
            planes: window.planes as u32,
            first_output: window.offset as u32,
            ..pass
        };
        let gather = match self.spec.sampling {
            Sampling::Rotated => ROTATED_GATHER.with(params),
            _ => GATHER.with(params).constant("HAS_WINNERS", sources.winners.is_some()),
        };
        let gather = gather
            .element::<T>()
            .read(&sources.bands)
            .read(sources.gradients)
            .write(&window.running_sums)
            .write(&window.output);
        // Without winners the kernel reads none, but it still has the binding.
        let gather = gather.read(&sources.geometry).read(sources.winners.as_ref().unwrap_or(sources.gradients));

        let channels = self.sizes.channels;
        let slice_of =
            |plane: usize| plane / channels * channels.div_ceil(TILE_CHANNELS) + plane % channels / TILE_CHANNELS;
        let slices = slice_of(window.first_plane + window.planes - 1) + 1 - slice_of(window.first_plane);
        gather
            .run(recording, slices * (pass.height as usize).div_ceil(TILE[0]) * (pass.width as usize).div_ceil(TILE[1]))
    }
}
