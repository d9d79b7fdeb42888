//! Gathering each pixel's gradient, in a fixed order.
//!
//! A pass takes some rows of cells of a chunk of ROIs: as many as the tables hold and one pixel may loop over, should
//! they all touch it. On a GPU one pass usually does.

use super::forward::Level;
use super::{Chunk, Job, Pass, RoiParams, Room, Tables};
use crate::element::Float;
use crate::error::Result;
use crate::ops::roi::spec::Sampling;
use crate::primitives::{MatrixStack, THREADS, transpose, zeros};
use crate::runtime::{Buffer, Recording, Work, kernel};
use crate::tensor::Tensor;
use crate::wgsl::roi::gather::MAX_WORDS;
use crate::wgsl::roi::strips::{self, STRIP};
use crate::wgsl::roi::tiles_rotated;

/// What a workgroup of `gather.wgsl` takes.
struct Tile {
    sides: [usize; 2],
    channels: usize,
}

/// The room for a chunk's transposed gradients, and for its winners.
const CELL_BYTES: usize = 256 << 20;

kernel!(BANDS: RoiParams = "roi/bands" + "roi/spans");
kernel!(ROTATED_BANDS: RoiParams = "roi/bands" + "roi/spans_rotated");
kernel!(INVERT: RoiParams = "roi/invert");
kernel!(GATHER: RoiParams = "roi/gather" + "roi/share_upright");
kernel!(ROTATED_GATHER: RoiParams = "roi/gather" + "roi/share_rotated");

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
        let features = features.map(|features| self.arranged(recording, features)).transpose()?;
        let channels_last = features.as_ref().is_some_and(|features| features.channels_last);
        let params: Vec<_> = levels.clone().map(|level| self.level_params(level..level + 1, channels_last)).collect();
        let (rows, steps) = (self.spec.output_size[0], recording.device().adapter().loop_budget());
        let rows_in_pass = (steps / self.spec.steps_in_row()).clamp(1, rows);
        let steps_in_roi = rows_in_pass * self.spec.steps_in_row() + 1;
        let cells = self.parts_by_channel(grad_output)?;
        let chunks = self.chunks(&cells, self.backward_room::<T>(recording, steps / steps_in_roi));
        let is_one_pass = chunks[0].rois.len() == self.sizes.rois && rows_in_pass == rows;
        let windows = levels
            .map(|level| self.windows(recording, &outputs[level], level, is_one_pass))
            .collect::<Result<Vec<_>>>()?;

        for chunk in &chunks {
            let gradients = self.channels_last_gradients::<T>(recording, chunk)?;
            for (&level, windows) in params.iter().zip(&windows) {
                let tables = self.tables(recording, level, chunk)?;
                let sources = self.sources::<T>(recording, &tables, &gradients, features.as_ref())?;
                for first_row in (0..rows).step_by(rows_in_pass) {
                    let end_row = rows.min(first_row + rows_in_pass);
                    let pass = RoiParams {
                        first_row: first_row as u32,
                        end_row: end_row as u32,
                        continues: (chunk.rois.start > 0 || first_row > 0).into(),
                        is_continued: (chunk.rois.end < self.sizes.rois || end_row < rows).into(),
                        ..tables.params
                    };
                    for window in windows {
                        recording.spend(chunk.rois.len(), Work::LoneSteps(steps_in_roi as u64));
                        self.gather::<T>(recording, pass, &sources, window)?;
                    }
                }
            }
        }
        Ok(outputs)
    }

    fn backward_room<T>(&self, recording: &Recording, most_rois: usize) -> Room {
        let (device, channels) = (recording.device(), self.sizes.channels.max(1));
        let quads = CELL_BYTES.min(device.buffer_limit()) / (self.spec.quad_bytes::<T>() * self.spec.cells());
        let own = Room { rois: most_rois.min(32 * MAX_WORDS).min(quads / channels.div_ceil(4)), channels: 4 * quads };
        self.sizes.maps.iter().fold(own, |least, &map| {
            let room = self.spec.room(device, map, Pass::Backward);
            let by_bands = device.buffer_limit() / self.band_count(map);
            Room { rois: least.rois.min(room.rois).min(by_bands), channels: least.channels.min(room.channels) }
        })
    }

    fn tile(&self) -> Tile {
        match self.spec.sampling {
            Sampling::Rotated => Tile {
                sides: [tiles_rotated::TILE_HEIGHT, tiles_rotated::TILE_WIDTH],
                channels: 4 * tiles_rotated::LANES,
            },
            _ => Tile { sides: [strips::TILE_HEIGHT, strips::TILE_WIDTH], channels: 4 * strips::LANES },
        }
    }

    fn tile_counts(&self, map: [usize; 2]) -> [usize; 2] {
        [0, 1].map(|axis| map[axis].div_ceil(self.tile().sides[axis]))
    }

    fn band_count(&self, map: [usize; 2]) -> usize {
        self.sizes.batch + self.tile_counts(map).iter().sum::<usize>()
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
        let columns = self.spec.cells();
        let first_element = chunk.offset.wrapping_add(chunk.channels.start) * columns;
        let matrices = MatrixStack { first_element, count: chunk.rois.len(), rows: chunk.channels.len(), columns };
        transpose::<T>(recording, chunk.cells, matrices)
    }

    fn sources<'b, T: Float>(
        &self,
        recording: &mut Recording,
        tables: &Tables,
        gradients: &'b Buffer,
        features: Option<&Level>,
    ) -> Result<Sources<'b>> {
        let (params, rois) = (tables.params, tables.params.rois as usize);
        let (map, is_rotated) = (params.map(), self.spec.sampling == Sampling::Rotated);
        let bands = recording.scratch("the images of features", 4 * self.band_count(map) * rois.div_ceil(32))?;
        let find_bands = if is_rotated { &ROTATED_BANDS } else { &BANDS }
            .with(params)
            .read("headers", &tables.headers)
            .write("bands", &bands);
        find_bands.run(recording, self.band_count(map) * rois.div_ceil(THREADS))?;
        if is_rotated {
            return Ok(Sources { gradients, bands, geometry: tables.headers.clone(), winners: None });
        }

        let inverse = recording.scratch("the weights of the ROIs' gradients", rois * self.spec.inverse_bytes(map))?;
        let invert = INVERT.with(params).constant("NEEDS_WEIGHTS", features.is_none());
        let invert = invert
            .read("headers", &tables.headers)
            .read("taps", &tables.taps)
            .read("bands", &bands)
            .write("inverse", &inverse);
        let positions = map[0].next_multiple_of(STRIP) + map[1].next_multiple_of(STRIP);
        invert.run(recording, (rois * positions).div_ceil(THREADS))?;
        let winners = features.map(|features| {
            let quads = (params.end_channel - params.first_channel).div_ceil(4) as usize;
            let bytes = rois * self.spec.cells() * quads * self.spec.quad_bytes::<T>();
            let winners = recording.scratch("the ROIs' maxima", bytes)?;
            self.find_winners::<T>(recording, tables, features, &winners).map(|()| winners)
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
        let (all, own) = (self.sizes.channels, pass.first_channel as usize..pass.end_channel as usize);
        let slice_of = |plane: usize| {
            let channel = (plane % all).clamp(own.start, own.end - 1) - own.start;
            plane / all * own.len().div_ceil(self.tile().channels) + channel / self.tile().channels
        };
        let tiles: usize = self.tile_counts(pass.map()).iter().product();
        let first = slice_of(window.first_plane) * tiles;
        let end = (slice_of(window.first_plane + window.planes - 1) + 1) * tiles;
        let planes = u64::from(pass.rois) * own.len().min(window.planes) as u64;
        let work_in_row = self.spec.backward_work(pass.map()).div_ceil(pass.rows.into());
        let work = planes.saturating_mul(work_in_row * u64::from(pass.end_row - pass.first_row));

        recording.run_paced(end - first, work, |skipped| {
            let params = RoiParams { first_workgroup: first as u32 + skipped, ..params };
            let gather = match self.spec.sampling {
                Sampling::Rotated => ROTATED_GATHER.with(params).read("headers", &sources.geometry),
                _ => {
                    let gather = GATHER.with(params).constant("HAS_WINNERS", sources.winners.is_some());
                    // Without winners the kernel reads none, but it still has the binding.
                    let winners = sources.winners.as_ref().unwrap_or(sources.gradients);
                    gather.read("inverse", &sources.geometry).read("winners", winners)
                }
            };
            let gather = gather.element::<T>().read("bands", &sources.bands).read("gradients", sources.gradients);
            gather.write("running_sums", &window.running_sums).write("output", &window.output)
        })
    }
}
