//! An implicit matrix product: a workgroup owns a tile of output rows, and gathers their sources offset by offset.

use crate::element::Float;
use crate::error::Result;
use crate::ops::site_map::gpu::Table;
use crate::ops::sparse::pass::{Band, Epilogue, Pass, PassParams, finish, passes};
use crate::primitives::THREADS;
use crate::runtime::{Buffer, Dispatch, Kernel, Matrices, Recording, kernel};
use crate::tensor::{Rows, Tensor};

/// The products for one sum in one pass on a software adapter: see `MAX_CHANNELS`.
const SOFTWARE_TERMS_PER_PASS: usize = 8192;
const TERMS_PER_PASS: usize = 1 << 20;
/// Fewer rows fill a large GPU only in short tiles.
const MIN_ROWS_FOR_TALL_TILES: usize = 1 << 15;

kernel!(MULTIPLY: PassParams = [
    "sparse/pass", "sparse/table", "sparse/epilogue", "sparse_conv/tile", "sparse_conv/to_output",
    "sparse_conv/quads", "sparse_conv/multiply",
] for Float);
kernel!(MULTIPLY_PART: PassParams = [
    "sparse/pass", "sparse/table", "sparse/no_output", "sparse_conv/tile", "sparse_conv/to_sums",
    "sparse_conv/quads", "sparse_conv/multiply",
] for Float);
kernel!(MULTIPLY_MATRICES: PassParams = [
    "sparse/pass", "sparse/table", "sparse/no_output", "sparse/epilogue", "sparse_conv/tile",
    "sparse_conv/multiply_matrices",
] for Matrices);
kernel!(PACK_COLUMNS: PassParams = [
    "sparse/pass", "sparse/no_output", "sparse_conv/pack", "sparse_conv/pack_columns",
] for Float);
kernel!(PACK_MATRICES: PassParams = [
    "sparse/pass", "sparse/no_output", "sparse_conv/pack", "sparse_conv/pack_matrices",
] for Matrices);

/// Each row's sum, over the lines of a table, of a weight matrix times the row's source.
pub struct Product<'a, T> {
    pub table: &'a Table,
    pub rows: Rows,
    pub sources: (&'a Tensor<T>, Rows),
    pub weight: &'a Buffer,
    /// The distance in `weight` between output channels, between offsets, and between input channels.
    pub weight_steps: [usize; 3],
    pub out_channels: usize,
    pub epilogue: Epilogue<'a>,
}

/// A kernel's tile, as in `tile.wgsl`, and the weight packed for it.
struct Tiling {
    workers: u32,
    rows: u32,
    columns: u32,
    depth: u32,
    weight: Buffer,
}

impl<T: Float> Product<'_, T> {
    pub fn record(&self, recording: &mut Recording) -> Result<Tensor<T>> {
        let output = recording.output_features(self.rows, self.out_channels)?;
        if self.rows.capacity == 0 {
            return Ok(output);
        }
        let in_channels = self.sources.0.shape()[1];
        let [weight_column_step, weight_offset_step, weight_channel_step] = self.weight_steps.map(|step| step as u32);
        let params = PassParams {
            weight_column_step,
            weight_offset_step,
            weight_channel_step,
            offsets: self.table.offsets as u32,
            ..PassParams::new(self.rows, in_channels, self.out_channels)
        };
        let sources = Band::cut(self.sources.0, self.sources.1.capacity, usize::MAX)?;
        let terms = if recording.device().adapter().is_software() { SOFTWARE_TERMS_PER_PASS } else { TERMS_PER_PASS };
        let passes_of =
            |band: &Band| passes(params.for_band(band), self.table, &sources, terms / in_channels.next_multiple_of(32));

        let bands = Band::cut(&output, self.rows.capacity, usize::MAX)?;
        if passes_of(&bands[0]).len() == 1 {
            let order = self.table.order.as_ref().filter(|_| bands.len() == 1);
            let matrices = recording.device().matrices().filter(|matrices| {
                size_of::<T>() == 2
                    && [in_channels, self.out_channels].iter().all(|count| count % matrices.side as usize == 0)
            });
            let tiling = match matrices {
                Some(matrices) => self.tile_for_matrices(recording, params, matrices)?,
                None => self.tile_plainly(recording, params)?,
            };
            for band in &bands {
                let Pass { params, table, .. } = passes_of(band)[0];
                let params = self.epilogue.describe(PassParams { is_ordered: order.is_some().into(), ..params });
                let dispatch = match matrices {
                    Some(matrices) => MULTIPLY_MATRICES.with(params).matrices(matrices),
                    None => plain::<T>(&MULTIPLY, params),
                };
                let [order, scale, bias] =
                    [order, self.epilogue.scale, self.epilogue.bias].map(|buffer| buffer.unwrap_or(table));
                let dispatch = dispatch.read(table).read(order).read(&sources[0].buffer).read(&tiling.weight);
                tiling.run(recording, dispatch.write(&band.buffer).read(scale).read(bias), params)?;
            }
            return Ok(output);
        }
        let tiling = self.tile_plainly(recording, params)?;
        for band in Band::for_sums(recording, &output, self.rows.capacity)? {
            let sums = params.for_band(&band).sums(recording)?;
            for Pass { params, table, source } in passes_of(&band) {
                let dispatch = plain::<T>(&MULTIPLY_PART, params).read(table).read(table).read(&sources[source].buffer);
                tiling.run(recording, dispatch.read(&tiling.weight).write(&sums), params)?;
            }
            finish::<T>(recording, params.for_band(&band), &sums, self.epilogue, &band.buffer)?;
            recording.break_submission();
        }
        Ok(output)
    }

    fn tile_plainly(&self, recording: &mut Recording, params: PassParams) -> Result<Tiling> {
        let (workers, rows, columns, depth) = match self.out_channels {
            ..=16 => (128, 32, 16, 16),
            17..=32 => (128, 64, 32, 16),
            _ if self.table.likely_rows(self.rows) >= MIN_ROWS_FOR_TALL_TILES => (256, 64, 64, 16),
            _ => (256, 32, 64, 32),
        };
        let elements =
            self.table.offsets * params.in_channels as usize * self.out_channels.next_multiple_of(columns as usize);
        let weight = recording.scratch("weight in f32", 4 * elements)?;
        let pack = PACK_COLUMNS.with(params).element::<T>().constant("TILE_COLUMNS", columns);
        pack.read(self.weight).write(&weight).run(recording, elements.div_ceil(THREADS))?;
        Ok(Tiling { workers, rows, columns, depth, weight })
    }

    /// The matrices' side must divide both numbers of channels.
    fn tile_for_matrices(&self, recording: &mut Recording, params: PassParams, matrices: Matrices) -> Result<Tiling> {
        let elements = self.table.offsets * params.in_channels as usize * self.out_channels;
        let weight = recording.scratch("weight", 2 * elements)?;
        let pack = PACK_MATRICES.with(params).matrices(matrices).read(self.weight).write(&weight);
        pack.run(recording, elements.div_ceil(THREADS))?;

        let side = matrices.side as u32;
        let depth = side << (params.in_channels / side).trailing_zeros().min(2);
        Ok(Tiling {
            workers: 4 * side.max(matrices.largest_subgroup),
            rows: 2 * side,
            columns: 4 * side,
            depth,
            weight,
        })
    }
}

fn plain<'a, T: Float>(kernel: &'static Kernel<PassParams>, params: PassParams) -> Dispatch<'a, PassParams> {
    kernel.with(params).element::<T>().constant("IS_ALIGNED", params.in_channels.is_multiple_of(4))
}

impl Tiling {
    fn run(&self, recording: &mut Recording, dispatch: Dispatch<'_, PassParams>, params: PassParams) -> Result<()> {
        let dispatch = dispatch.constant("WORKERS", self.workers).constant("DEPTH", self.depth);
        let dispatch = dispatch.constant("TILE_ROWS", self.rows).constant("TILE_COLUMNS", self.columns);
        let (down, across) =
            ((params.end_row - params.first_row).div_ceil(self.rows), params.out_channels.div_ceil(self.columns));
        dispatch.run(recording, down as usize * across as usize)
    }
}
