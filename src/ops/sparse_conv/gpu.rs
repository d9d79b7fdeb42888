//! An implicit matrix product: a workgroup owns a tile of output rows, and gathers their sources offset by offset.

use crate::element::Float;
use crate::error::Result;
use crate::ops::site_map::gpu::Table;
use crate::ops::site_map::order::chunk_rows;
use crate::ops::sparse::pass::{Band, Epilogue, Pass, PassParams, finish, passes};
use crate::primitives::THREADS;
use crate::runtime::{Buffer, Device, Dispatch, Kernel, Matrices, Recording, kernel};
use crate::tensor::{Rows, Tensor};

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

/// The columns of a tile without matrices.
fn tile_columns(out_channels: usize) -> usize {
    out_channels.next_power_of_two().clamp(16, 64)
}

/// Refuses a weight whose packed copy would not fit a buffer.
pub fn check_room(device: &Device, offsets: usize, in_channels: usize, out_channels: usize) -> Result<()> {
    let columns = out_channels.next_multiple_of(tile_columns(out_channels));
    device.check_fits("weight in f32", &[4, offsets, in_channels, columns])
}

/// A kernel's tile, as in `tile.wgsl`, and the weight packed for it.
struct Tiling {
    workers: u32,
    rows: u32,
    columns: u32,
    depth: u32,
    weight: Buffer,
    /// How many times as fast as the plain kernel it multiplies, at the least.
    speed: u64,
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
        // A line takes an invocation under four iterations for each channel. `MAX_CHANNELS` lets a pass have one.
        let terms = recording.device().adapter().loop_budget() / 4;
        let passes_of =
            |band: &Band| passes(params.for_band(band), self.table, &sources, terms / in_channels.next_multiple_of(32));

        let bands = Band::cut(&output, self.rows.capacity, usize::MAX)?;
        if passes_of(&bands[0]).len() == 1 {
            let order = self.order_for(recording.device(), &bands);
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
                let [order, scale, bias] =
                    [order, self.epilogue.scale, self.epilogue.bias].map(|buffer| buffer.unwrap_or(table));
                tiling.run(recording, params, |params| {
                    let dispatch = match matrices {
                        Some(matrices) => MULTIPLY_MATRICES.with(params).matrices(matrices),
                        None => plain::<T>(&MULTIPLY, params),
                    };
                    let dispatch = dispatch.read(table).read(order).read(&sources[0].buffer).read(&tiling.weight);
                    dispatch.write(&band.buffer).read(scale).read(bias)
                })?;
            }
            return Ok(output);
        }
        let tiling = self.tile_plainly(recording, params)?;
        let bands = Band::for_sums(recording, &output, self.rows.capacity)?;
        let order = self.order_for(recording.device(), &bands);
        for band in bands {
            let sums = params.for_band(&band).sums(recording)?;
            for Pass { params, table, source } in passes_of(&band) {
                tiling.run(recording, PassParams { is_ordered: order.is_some().into(), ..params }, |params| {
                    let dispatch = plain::<T>(&MULTIPLY_PART, params).read(table).read(order.unwrap_or(table));
                    dispatch.read(&sources[source].buffer).read(&tiling.weight).write(&sums)
                })?;
            }
            finish::<T>(recording, params.for_band(&band), &sums, self.epilogue, &band.buffer)?;
        }
        Ok(output)
    }

    /// A band walks the whole of each chunk of the order that it meets, which short bands would not repay.
    fn order_for(&self, device: &Device, bands: &[Band]) -> Option<&Buffer> {
        self.table.order.as_ref().filter(|_| bands.len() == 1 || bands[0].rows.len() >= chunk_rows(device) / 2)
    }

    fn suits_tall_tiles(&self) -> bool {
        self.table.likely_rows(self.rows) >= MIN_ROWS_FOR_TALL_TILES
    }

    fn tile_plainly(&self, recording: &mut Recording, params: PassParams) -> Result<Tiling> {
        let columns = tile_columns(self.out_channels) as u32;
        let (workers, rows, depth) = match columns {
            16 => (128, 32, 16),
            64 if !self.suits_tall_tiles() => (256, 32, 32),
            _ => (128, 64, 16),
        };
        let elements =
            self.table.offsets * params.in_channels as usize * self.out_channels.next_multiple_of(columns as usize);
        let weight = recording.scratch("weight in f32", 4 * elements)?;
        let pack = PACK_COLUMNS.with(params).element::<T>().constant("TILE_COLUMNS", columns);
        pack.read(self.weight).write(&weight).run(recording, elements.div_ceil(THREADS))?;
        Ok(Tiling { workers, rows, columns, depth, weight, speed: 1 })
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
            workers: 4 * (side * side / 8).max(matrices.largest_subgroup),
            rows: if self.suits_tall_tiles() { 4 * side } else { 2 * side },
            columns: 4 * side,
            depth,
            weight,
            speed: 4,
        })
    }
}

fn plain<'a, T: Float>(kernel: &'static Kernel<PassParams>, params: PassParams) -> Dispatch<'a, PassParams> {
    kernel.with(params).element::<T>().constant("IS_ALIGNED", params.in_channels.is_multiple_of(4))
}

impl Tiling {
    /// Records a pass.
    fn run<'a>(
        &self,
        recording: &mut Recording,
        params: PassParams,
        dispatch: impl Fn(PassParams) -> Dispatch<'a, PassParams>,
    ) -> Result<()> {
        let mut positions = params.first_row as usize..params.end_row as usize;
        if params.is_ordered != 0 {
            let chunk = chunk_rows(recording.device());
            positions.start -= positions.start % chunk;
            positions.end = positions.end.next_multiple_of(chunk).min(params.rows as usize);
        }
        let (rows, across) = (self.rows as usize, params.out_channels.div_ceil(self.columns));
        let terms = params.lines() as u64 * u64::from(params.in_channels.next_multiple_of(self.depth));
        recording.in_pieces(
            positions,
            (rows, terms * u64::from(across * self.columns) / self.speed),
            |recording, piece| {
                let workgroups = piece.len().div_ceil(rows) * across as usize;
                let dispatch = dispatch(params.for_piece(piece)).constant("WORKERS", self.workers);
                let dispatch = dispatch.constant("DEPTH", self.depth).constant("TILE_ROWS", self.rows);
                dispatch.constant("TILE_COLUMNS", self.columns).run(recording, workgroups)
            },
        )
    }
}
