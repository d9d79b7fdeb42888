//! Reducing the cells.

use super::{Job, RoiParams, Tables, chunks};
use crate::element::Float;
use crate::error::Result;
use crate::ops::roi::spec::Sampling;
use crate::primitives::{MatrixStack, THREADS, transpose};
use crate::runtime::{Buffer, Dispatch, Kernel, MAX_WORKGROUPS, Recording, kernel};
use crate::tensor::{Part, Tensor};

/// The most cells that `pool_pixels.wgsl` can stage in 16 KiB, and the channels that it takes.
const MAX_TILE_CELLS: usize = 63;
const TILE_CHANNELS: usize = 64;

/// The kernels of one way to reduce a cell: see `pool.wgsl`.
struct Reduction {
    by_planes: &'static Kernel<RoiParams>,
    by_pixels: Option<&'static Kernel<RoiParams>>,
    of_large_cells: &'static Kernel<RoiParams>,
}

macro_rules! pooling_kernels {
    ($($file:literal),+ => $($name:ident: $walk:literal),+) => {
        pooling_kernels!(@ [$($file),+] $($name $walk)+);
    };
    (@ [$($file:literal),+] $name:ident $walk:literal $($rest:tt)*) => {
        kernel!($name: RoiParams = ["roi/tables", "roi/pool", $($file,)+ $walk] for Float);
        pooling_kernels!(@ [$($file),+] $($rest)*);
    };
    (@ $files:tt) => {};
}

pooling_kernels!("roi/sums", "roi/reduce_sum", "roi/put_output" =>
    SUM_PLANES: "roi/pool_planes", SUM_PIXELS: "roi/pool_pixels", SUM_LARGE: "roi/pool_large");
pooling_kernels!("roi/reduce_max", "roi/put_output" =>
    MAX_PLANES: "roi/pool_planes", MAX_PIXELS: "roi/pool_pixels", MAX_LARGE: "roi/pool_large");
pooling_kernels!("common/trigonometry", "roi/frame", "roi/sums", "roi/reduce_rotated", "roi/put_output" =>
    ROTATED_PLANES: "roi/pool_planes", ROTATED_PIXELS: "roi/pool_pixels", ROTATED_LARGE: "roi/pool_large");
pooling_kernels!("roi/reduce_max", "roi/put_winners" => WINNERS_PLANES: "roi/pool_planes", WINNERS_LARGE: "roi/pool_large");
kernel!(COUNT_LARGE: RoiParams = ["roi/tables", "roi/count_large"]);

static SUM: Reduction = Reduction { by_planes: &SUM_PLANES, by_pixels: Some(&SUM_PIXELS), of_large_cells: &SUM_LARGE };
static MAX: Reduction = Reduction { by_planes: &MAX_PLANES, by_pixels: Some(&MAX_PIXELS), of_large_cells: &MAX_LARGE };
static ROTATED: Reduction =
    Reduction { by_planes: &ROTATED_PLANES, by_pixels: Some(&ROTATED_PIXELS), of_large_cells: &ROTATED_LARGE };
static WINNERS: Reduction = Reduction { by_planes: &WINNERS_PLANES, by_pixels: None, of_large_cells: &WINNERS_LARGE };

impl Job<'_> {
    pub fn forward<T: Float>(&self, recording: &mut Recording, features: &[Tensor<T>]) -> Result<Tensor<T>> {
        let output = recording.output(&self.sizes.output)?.counted_by(0, self.rows.slot);
        if self.sizes.rois == 0 {
            return Ok(output);
        }
        let outputs = self.parts_by_roi(&output)?;
        let reduction = match self.spec.sampling {
            Sampling::Mean | Sampling::Crop(_) => &SUM,
            Sampling::Max | Sampling::Pool => &MAX,
            Sampling::Rotated => &ROTATED,
        };
        for (level, features) in features.iter().enumerate() {
            let (maps, channels_last) = self.arrange_maps(recording, features, level)?;
            let params = self.level_params(level, channels_last);
            for chunk in chunks(&outputs, params.rois_that_fit(recording, 0).min(MAX_WORKGROUPS)) {
                let tables = self.tables(recording, params, &chunk)?;
                self.reduce::<T>(recording, reduction, &tables, &maps, &chunk.part.buffer)?;
            }
        }
        Ok(output)
    }

    /// Writes where each cell of a chunk has its largest sample, as `Winners` of `tables.wgsl`.
    pub(super) fn find_winners<T: Float>(
        &self,
        recording: &mut Recording,
        tables: &Tables,
        features: &Tensor<T>,
        winners: &Buffer,
    ) -> Result<()> {
        self.reduce::<T>(recording, &WINNERS, tables, &self.planes_of(features, 0)?, winners)
    }

    pub(super) fn planes_of<T: Float>(&self, features: &Tensor<T>, level: usize) -> Result<Vec<Part>> {
        let mut parts = features.parts("one map of features", self.sizes.maps[level].iter().product())?;
        parts.retain(|part| !part.range.is_empty());
        Ok(parts)
    }

    /// The parts of `features`, with ranges of planes, and whether they are channels-last.
    ///
    /// Planes are transposed first if the ROIs have enough cells to pay for it.
    fn arrange_maps<T: Float>(
        &self,
        recording: &mut Recording,
        features: &Tensor<T>,
        level: usize,
    ) -> Result<(Vec<Part>, bool)> {
        let [batch, channels, height, width] = self.sizes.features(level);
        let mut parts = self.planes_of(features, level)?;
        let is_worth_it = channels >= 16 && self.sizes.rois * self.cells() >= batch * height * width;
        let is_possible =
            channels.is_multiple_of(4) && parts.iter().all(|part| part.range.len().is_multiple_of(channels));
        if features.is_channels_last() || !(is_worth_it && is_possible) {
            return Ok((parts, features.is_channels_last()));
        }
        for part in &mut parts {
            let images = MatrixStack { range: 0..part.range.len() / channels, rows: channels, columns: height * width };
            part.buffer = transpose::<T>(recording, &part.buffer, images)?;
        }
        Ok((parts, true))
    }

    fn reduce<T: Float>(
        &self,
        recording: &mut Recording,
        reduction: &Reduction,
        tables: &Tables,
        maps: &[Part],
        output: &Buffer,
    ) -> Result<()> {
        let (rois, channels, cells) = (tables.params.rois as usize, self.sizes.channels, self.cells());
        let has_quads = tables.params.channel_stride == 1 && channels.is_multiple_of(4);
        for maps in maps {
            let params =
                RoiParams { first_plane: maps.range.start as u32, planes: maps.range.len() as u32, ..tables.params };
            let bind = |kernel, params| self.bind::<T>(kernel, params, tables).write(output).read(&maps.buffer);
            match reduction.by_pixels.filter(|_| has_quads && maps.range.len().is_multiple_of(channels)) {
                Some(kernel) => {
                    let tiles = cells.div_ceil(MAX_TILE_CELLS);
                    let by_pixels = bind(kernel, params).constant("TILE_CELLS", cells.div_ceil(tiles) as u32);
                    by_pixels.run(recording, rois * channels.div_ceil(TILE_CHANNELS) * tiles)?;
                }
                None => bind(reduction.by_planes, params)
                    .run(recording, channels.div_ceil(4) * (rois * cells).div_ceil(THREADS))?,
            }
            if params.large_slot == 0 {
                continue;
            }
            let starts = |count: usize| (0..count as u32).step_by(MAX_WORKGROUPS);
            for (first_channel, first_cell) in
                starts(channels).flat_map(|channel| starts(cells).map(move |cell| (channel, cell)))
            {
                let params = RoiParams { first_channel, first_cell, ..params };
                let counts = recording.scratch("workgroup counts", 12)?;
                COUNT_LARGE.with(params).write(&counts).run(recording, 1)?;
                bind(reduction.of_large_cells, params).read(&tables.large_rois).run_indirect(recording, &counts)?;
            }
        }
        Ok(())
    }

    fn bind<'b, T: Float>(
        &self,
        kernel: &'static Kernel<RoiParams>,
        params: RoiParams,
        tables: &'b Tables,
    ) -> Dispatch<'b, RoiParams> {
        let dispatch = kernel.with(params).element::<T>().read(&tables.headers).read(&tables.taps);
        match self.spec.sampling {
            Sampling::Max | Sampling::Pool => dispatch.constant("INTERPOLATES", self.spec.sampling == Sampling::Max),
            _ => dispatch,
        }
    }
}
