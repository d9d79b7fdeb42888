//! Reducing the cells.
//!
//! Channels-last maps are read fastest, so row-major ones are transposed first if the ROIs have many cells for the
//! maps' pixels. `pool.wgsl` says how the kernels are put together.

use std::ops::Range;

use super::{Job, LEVELS_AT_ONCE, Pass, RoiParams, Tables};
use crate::element::Float;
use crate::error::Result;
use crate::ops::roi::spec::Sampling;
use crate::primitives::{MatrixStack, THREADS, transpose};
use crate::runtime::{Buffer, Dispatch, Kernel, Recording, kernel};
use crate::tensor::{Part, Tensor};
use crate::wgsl::roi::pool_stacks::STACK;

/// The most cells in a tile of `pool_pixels.wgsl` and of `pool_rows.wgsl`, and the `SLICE` of both.
const PIXELS_TILE: usize = 56;
const ROWS_TILE: usize = 128;
const SLICE: usize = 32;
/// The most pixels of which `STACK` planes stay in a GPU's nearest cache.
const SMALL_MAP: usize = 1024;
/// A workgroup there takes up to this many rounds, as long as enough workgroups are left to fill a GPU.
const MAX_ROUNDS: usize = 4;
const ENOUGH_WORKGROUPS: usize = 2048;

/// The kernels of one way to reduce a cell: see `pool.wgsl`.
struct Reduction {
    by_planes: &'static Kernel<RoiParams>,
    by_pixels: &'static Kernel<RoiParams>,
    of_large_cells: &'static Kernel<RoiParams>,
}

kernel!(SUM_PLANES: RoiParams = "roi/pool_planes" + "roi/reduce_sum" + "roi/put_output");
kernel!(SUM_PIXELS: RoiParams = "roi/pool_pixels" + "roi/reduce_sum" + "roi/put_tile");
kernel!(SUM_LARGE: RoiParams = "roi/pool_large" + "roi/reduce_sum" + "roi/put_output");
kernel!(MAX_PLANES: RoiParams = "roi/pool_planes" + "roi/reduce_max" + "roi/put_output");
kernel!(MAX_PIXELS: RoiParams = "roi/pool_pixels" + "roi/reduce_max" + "roi/put_tile");
kernel!(MAX_LARGE: RoiParams = "roi/pool_large" + "roi/reduce_max" + "roi/put_output");
kernel!(ROTATED_PLANES: RoiParams = "roi/pool_planes" + "roi/reduce_rotated" + "roi/put_output");
kernel!(ROTATED_PIXELS: RoiParams = "roi/pool_pixels" + "roi/reduce_rotated" + "roi/put_tile");
kernel!(ROTATED_LARGE: RoiParams = "roi/pool_large" + "roi/reduce_rotated" + "roi/put_output");
kernel!(WINNERS_PLANES: RoiParams = "roi/pool_planes" + "roi/put_winners");
kernel!(WINNERS_PIXELS: RoiParams = "roi/pool_pixels" + "roi/put_winner_quads");
kernel!(WINNERS_LARGE: RoiParams = "roi/pool_large" + "roi/put_winners");
kernel!(SUM_ROWS: RoiParams = "roi/pool_rows");
kernel!(SUM_STACKS: RoiParams = "roi/pool_stacks");
kernel!(COUNT_LARGE: RoiParams = "roi/count_large");

static SUM: Reduction = Reduction { by_planes: &SUM_PLANES, by_pixels: &SUM_PIXELS, of_large_cells: &SUM_LARGE };
static MAX: Reduction = Reduction { by_planes: &MAX_PLANES, by_pixels: &MAX_PIXELS, of_large_cells: &MAX_LARGE };
static ROTATED: Reduction =
    Reduction { by_planes: &ROTATED_PLANES, by_pixels: &ROTATED_PIXELS, of_large_cells: &ROTATED_LARGE };
static WINNERS: Reduction =
    Reduction { by_planes: &WINNERS_PLANES, by_pixels: &WINNERS_PIXELS, of_large_cells: &WINNERS_LARGE };

/// A way to share out the cells: the `pool_*.wgsl` of that name.
#[derive(Clone, Copy)]
enum Walk {
    Pixels,
    Rows,
    Stacks,
    Planes,
}

/// One level's features, as the kernels will read them.
pub(super) struct Level {
    /// With ranges of planes.
    parts: Vec<Part>,
    pub channels_last: bool,
}

/// A reduction of one chunk into `output`.
struct Pooling<'a> {
    reduction: &'static Reduction,
    tables: &'a Tables,
    output: &'a Buffer,
    /// The most that it can take.
    work: u64,
}

impl Job<'_> {
    pub fn forward<T: Float>(&self, recording: &mut Recording, features: &[Tensor<T>]) -> Result<Tensor<T>> {
        let output = recording.output(&self.sizes.output)?.counted_by(0, self.rows.slot);
        if self.sizes.rois == 0 {
            return Ok(output);
        }
        let cells = self.parts_by_channel(&output)?;
        let reduction = match self.spec.sampling {
            Sampling::Mean | Sampling::Crop(_) => &SUM,
            Sampling::Max | Sampling::Pool => &MAX,
            Sampling::Rotated => &ROTATED,
        };
        let at_once = if self.takes_levels_together(recording, features)? { LEVELS_AT_ONCE } else { 1 };
        for first in (0..features.len()).step_by(at_once) {
            let range = first..features.len().min(first + at_once);
            let transposes = self.is_worth_transposing(if at_once > 1 { 0..features.len() } else { range.clone() });
            let arranged = |level| self.arrange(recording, &features[level], level, transposes);
            let levels = range.clone().map(arranged).collect::<Result<Vec<_>>>()?;
            let (params, map) = (self.level_params(range.clone(), levels[0].channels_last), self.largest_map(range));
            for chunk in self.chunks(&cells, self.spec.room(recording.device(), map, Pass::Forward)) {
                let tables = self.tables(recording, params, &chunk)?;
                self.reduce::<T>(recording, &self.pooling(reduction, &tables, map, chunk.cells), &levels)?;
            }
        }
        Ok(output)
    }

    /// The features of an op with one level, for [`find_winners`](Self::find_winners).
    pub(super) fn arranged<T: Float>(&self, recording: &mut Recording, features: &Tensor<T>) -> Result<Level> {
        self.arrange(recording, features, 0, self.is_worth_transposing(0..1))
    }

    /// Writes where each cell of a chunk has its largest sample, as `Winners` of `tables.wgsl`.
    pub(super) fn find_winners<T: Float>(
        &self,
        recording: &mut Recording,
        tables: &Tables,
        features: &Level,
        winners: &Buffer,
    ) -> Result<()> {
        let pooling = self.pooling(&WINNERS, tables, self.sizes.maps[0], winners);
        self.reduce::<T>(recording, &pooling, std::slice::from_ref(features))
    }

    fn pooling<'b>(
        &self,
        reduction: &'static Reduction,
        tables: &'b Tables,
        map: [usize; 2],
        output: &'b Buffer,
    ) -> Pooling<'b> {
        let planes = u64::from(tables.params.rois) * u64::from(tables.params.end_channel - tables.params.first_channel);
        Pooling { reduction, tables, output, work: planes.saturating_mul(self.spec.forward_work(map)) }
    }

    fn is_worth_transposing(&self, levels: Range<usize>) -> bool {
        let maps = &self.sizes.maps[levels];
        let pixels = maps.iter().map(|map| (map[0] * map[1]) as u64).sum::<u64>() * self.sizes.batch as u64;
        // Two kernels read row-major maps nearly as fast as channels-last ones are read.
        let cells_for_each = if self.suits_rows(maps[0]) || self.suits_stacks(maps[0]) { 4 } else { 1 };
        self.sizes.channels >= 16 && self.sizes.rois as u64 * self.spec.cells() as u64 >= cells_for_each * pixels
    }

    fn suits_rows(&self, [_, width]: [usize; 2]) -> bool {
        self.spec.sampling == Sampling::Mean && width.is_multiple_of(4) && self.spec.output_size[1] <= ROWS_TILE
    }

    fn suits_stacks(&self, [height, width]: [usize; 2]) -> bool {
        self.spec.sampling == Sampling::Mean && height * width <= SMALL_MAP && self.sizes.channels.is_multiple_of(STACK)
    }

    /// Whether a part can be read four channels at a time.
    fn has_quads(&self, part: &Part) -> bool {
        let channels = self.sizes.channels;
        channels.is_multiple_of(4)
            && part.range.start.is_multiple_of(channels)
            && part.range.len().is_multiple_of(channels)
    }

    /// Whether every chunk of a pyramid can go through `pool_rows.wgsl`, which takes several levels at once.
    fn takes_levels_together<T: Float>(&self, recording: &Recording, features: &[Tensor<T>]) -> Result<bool> {
        let (all, device, channels) = (0..features.len(), recording.device(), self.sizes.channels);
        let room = self.spec.room(device, self.largest_map(all.clone()), Pass::Forward);
        let has_whole_rois =
            channels <= room.channels && channels * self.spec.cells() <= device.buffer_limit() / size_of::<T>();
        let mut is_suited = all.len() > 1 && has_whole_rois && room.rois > 0 && self.suits_rows(self.sizes.maps[0]);
        for (level, features) in features.iter().enumerate() {
            let is_whole = matches!(&self.planes_of(features, level)?[..], [only] if self.has_quads(only));
            is_suited &= is_whole && !features.is_channels_last();
        }
        Ok(is_suited && !self.is_worth_transposing(all))
    }

    fn arrange<T: Float>(
        &self,
        recording: &mut Recording,
        features: &Tensor<T>,
        level: usize,
        transposes: bool,
    ) -> Result<Level> {
        let [_, channels, height, width] = self.sizes.features(level);
        let mut parts = self.planes_of(features, level)?;
        if features.is_channels_last() || !(transposes && parts.iter().all(|part| self.has_quads(part))) {
            return Ok(Level { parts, channels_last: features.is_channels_last() });
        }
        for part in &mut parts {
            let count = part.range.len() / channels;
            let images = MatrixStack { first_element: 0, count, rows: channels, columns: height * width };
            part.buffer = transpose::<T>(recording, &part.buffer, images)?;
        }
        Ok(Level { parts, channels_last: true })
    }

    fn reduce<T: Float>(&self, recording: &mut Recording, pooling: &Pooling<'_>, levels: &[Level]) -> Result<()> {
        let own = pooling.tables.params;
        for (index, part) in levels[0].parts.iter().enumerate() {
            let params = RoiParams { first_plane: part.range.start as u32, planes: part.range.len() as u32, ..own };
            let maps: Vec<_> = levels.iter().map(|level| &level.parts[index].buffer).collect();
            let has_quads = self.has_quads(part) && own.end_channel - own.first_channel == own.channels;
            let (has_pixels, has_planes) =
                (has_quads && levels[0].channels_last, has_quads && !levels[0].channels_last);
            let walk = match levels.len() {
                _ if has_pixels => Walk::Pixels,
                1 if has_planes && self.suits_stacks(own.map()) => Walk::Stacks,
                count if count > 1 || has_planes && self.suits_rows(own.map()) => Walk::Rows,
                _ => Walk::Planes,
            };
            self.small_cells::<T>(recording, pooling, walk, params, &maps)?;
            if params.large_slot != 0 {
                self.large_cells::<T>(recording, pooling, params, &maps)?;
            }
        }
        Ok(())
    }

    fn small_cells<'a, T: Float>(
        &self,
        recording: &mut Recording,
        pooling: &Pooling<'a>,
        walk: Walk,
        mut params: RoiParams,
        maps: &[&'a Buffer],
    ) -> Result<()> {
        let ([rows, columns], cells) = (self.spec.output_size, self.spec.cells());
        let slices = params.rois as usize * self.sizes.channels.div_ceil(SLICE);
        let blocks = (params.rois as usize * cells).div_ceil(THREADS);
        // The rows of cells, or the cells, of a ROI are cut into so many tiles.
        let (kernel, workgroups, tiles) = match walk {
            Walk::Pixels => (pooling.reduction.by_pixels, slices, cells.div_ceil(PIXELS_TILE)),
            // With more rows than a square has, too few invocations would be left for the ROI's width.
            Walk::Rows => (&SUM_ROWS, slices, rows.div_ceil((ROWS_TILE / columns).min(ROWS_TILE.isqrt()))),
            Walk::Stacks => {
                let stacks = self.sizes.channels / STACK;
                params.rounds = (stacks * blocks / ENOUGH_WORKGROUPS).clamp(1, MAX_ROUNDS) as u32;
                (&SUM_STACKS, stacks * blocks.div_ceil(params.rounds as usize), 1)
            }
            Walk::Planes => {
                let quads = (params.end_channel - params.first_channel).div_ceil(4) as usize;
                (pooling.reduction.by_planes, quads * blocks, 1)
            }
        };
        recording.run_paced(workgroups * tiles, pooling.work, |first_workgroup| {
            let pool = self.bind::<T>(kernel, RoiParams { first_workgroup, ..params }, pooling);
            let sized = |pool: Dispatch<'a, _>| pool.constant("ROWS", rows as u32).constant("COLUMNS", columns as u32);
            match walk {
                Walk::Pixels => {
                    sized(pool).constant("TILE_CELLS", cells.div_ceil(tiles) as u32).read("features", maps[0])
                }
                Walk::Rows => {
                    let pool = sized(pool).constant("IS_PYRAMID", maps.len() > 1);
                    let pool = pool.constant("ROWS_OF_CELLS", rows.div_ceil(tiles) as u32);
                    let levels = (0..).zip(["level_0", "level_1", "level_2", "level_3"]);
                    levels.fold(pool, |pool, (level, name)| pool.read(name, maps[level.min(maps.len() - 1)]))
                }
                Walk::Stacks => sized(pool).read("features", maps[0]),
                Walk::Planes => pool.read("features", maps[0]),
            }
        })
    }

    /// The other kernels pass over large cells, so their work is counted already.
    fn large_cells<T: Float>(
        &self,
        recording: &mut Recording,
        pooling: &Pooling<'_>,
        params: RoiParams,
        maps: &[&Buffer],
    ) -> Result<()> {
        let counts = recording.scratch("workgroup counts", 12)?;
        COUNT_LARGE.with(params).write("workgroup_counts", &counts).run(recording, 1)?;
        for (level, maps) in maps.iter().enumerate() {
            let (height, width) = (params.heights[level], params.widths[level]);
            let channel_stride = if level == 0 { params.channel_stride } else { height * width };
            let params = RoiParams { level: level as u32, height, width, channel_stride, ..params };
            let large = self.bind::<T>(pooling.reduction.of_large_cells, params, pooling);
            large
                .read("features", maps)
                .read("large_rois", &pooling.tables.large_rois)
                .run_indirect(recording, &counts)?;
        }
        Ok(())
    }

    fn bind<'b, T: Float>(
        &self,
        kernel: &'static Kernel<RoiParams>,
        params: RoiParams,
        pooling: &Pooling<'b>,
    ) -> Dispatch<'b, RoiParams> {
        let Pooling { tables, output, .. } = *pooling;
        let dispatch = kernel
            .with(params)
            .element::<T>()
            .read("headers", &tables.headers)
            .read("taps", &tables.taps)
            .write("output", output);
        match self.spec.sampling {
            Sampling::Max | Sampling::Pool => dispatch.constant("INTERPOLATES", self.spec.sampling == Sampling::Max),
            _ => dispatch,
        }
    }
}
