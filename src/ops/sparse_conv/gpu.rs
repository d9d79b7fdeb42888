//! An implicit matrix product: a workgroup owns a tile of output rows, and gathers their sources offset by offset.

use crate::element::Float;
use crate::error::Result;
use crate::ops::site_map::gpu::{Table, tune};
use crate::ops::sparse::pass::{Band, Epilogue, Pass, PassParams, finish, passes};
use crate::primitives::THREADS;
use crate::runtime::{Buffer, Dispatch, Kernel, Recording, kernel};
use crate::tensor::{Rows, Tensor};

/// The products for one sum in one pass on a software adapter: see `MAX_CHANNELS`.
const SOFTWARE_TERMS_PER_PASS: usize = 8192;
const TERMS_PER_PASS: usize = 1 << 20;

kernel!(MULTIPLY: PassParams = [
    "sparse/pass", "sparse/table", "sparse/epilogue", "site_map/key", "sparse_conv/tile", "sparse_conv/to_output",
    "sparse_conv/quads", "sparse_conv/multiply",
] for Float);
kernel!(MULTIPLY_PART: PassParams = [
    "sparse/pass", "sparse/table", "sparse/no_output", "site_map/key", "sparse_conv/tile", "sparse_conv/to_sums",
    "sparse_conv/quads", "sparse_conv/multiply",
] for Float);
kernel!(MULTIPLY_MATRICES: PassParams = [
    "sparse/pass", "sparse/table", "sparse/no_output", "sparse/epilogue", "site_map/key", "sparse_conv/tile",
    "sparse_conv/multiply_matrices",
] for Matrices);
kernel!(PACK_WEIGHT: PassParams = ["sparse/pass", "sparse/no_output", "sparse_conv/pack_weight"] for Matrices);

/// Each row's sum, over the lines of a table, of a weight matrix times the row's source.
pub struct Product<'a, T> {
    pub table: &'a Table,
    pub rows: Rows,
    pub sources: (&'a Tensor<T>, Rows),
    pub weight: &'a Buffer,
    /// The distance in `weight` between output channels, and between offsets. Input channels are side by side.
    pub weight_steps: [usize; 2],
    pub out_channels: usize,
    pub epilogue: Epilogue<'a>,
}

/// A kernel set up for one pass.
struct Tiled {
    dispatch: Dispatch<'static, PassParams>,
    workgroups: usize,
    /// The weight as the kernel reads it.
    weight: Buffer,
}

impl<T: Float> Product<'_, T> {
    pub fn record(&self, recording: &mut Recording) -> Result<Tensor<T>> {
        let output = recording.output_features(self.rows, self.out_channels)?;
        if self.rows.capacity == 0 {
            return Ok(output);
        }
        let in_channels = self.sources.0.shape()[1];
        let [weight_column_step, weight_offset_step] = self.weight_steps.map(|step| step as u32);
        let params = PassParams { weight_column_step, weight_offset_step, ..PassParams::new(self.rows, in_channels, self.out_channels) };
        let sources = Band::cut(self.sources.0, self.sources.1.capacity, usize::MAX)?;
        let terms = if recording.device().adapter().is_software() { SOFTWARE_TERMS_PER_PASS } else { TERMS_PER_PASS };
        let passes_of = |band: &Band| passes(params.for_band(band), self.table, &sources, terms / in_channels.next_multiple_of(32));

        let bands = Band::cut(&output, self.rows.capacity, usize::MAX)?;
        if passes_of(&bands[0]).len() == 1 {
            let order = self.table.order.as_ref().filter(|_| bands.len() == 1);
            for band in &bands {
                let Pass { params, table, .. } = passes_of(band)[0];
                let params = self.epilogue.describe(PassParams { is_ordered: order.is_some().into(), ..params });
                let tiled = self.with_matrices(recording, params)?.unwrap_or_else(|| self.plain(&MULTIPLY, params));
                let [order, scale, bias] = [order, self.epilogue.scale, self.epilogue.bias].map(|buffer| buffer.unwrap_or(table));
                let dispatch = tiled.dispatch.read(table).read(order).read(&sources[0].buffer).read(&tiled.weight);
                dispatch.write(&band.buffer).read(scale).read(bias).run(recording, tiled.workgroups)?;
            }
            return Ok(output);
        }
        for band in Band::for_sums(recording, &output, self.rows.capacity)? {
            let sums = params.for_band(&band).sums(recording)?;
            for Pass { params, table, source } in passes_of(&band) {
                let tiled = self.plain(&MULTIPLY_PART, params);
                let dispatch = tiled.dispatch.read(table).read(table).read(&sources[source].buffer).read(&tiled.weight);
                dispatch.write(&sums).run(recording, tiled.workgroups)?;
            }
            finish::<T>(recording, params.for_band(&band), &sums, self.epilogue, &band.buffer)?;
            recording.break_submission();
        }
        Ok(output)
    }

    fn plain(&self, kernel: &'static Kernel<PassParams>, params: PassParams) -> Tiled {
        let is_large = self.table.likely_rows(self.rows) >= tune("T_LARGE", 32768);
        let code = match self.out_channels {
            ..=16 => tune("T_16", 4_32_1_1_4),
            17..=32 => tune("T_32", 8_16_4_1_4),
            _ if is_large => tune("T_BIG", 16_16_4_1_4),
            _ => tune("T_64", 16_16_2_1_8),
        };
        let [lanes, teams, rows, quads, depth] = [code / 100000, code / 1000 % 100, code / 100 % 10, code / 10 % 10, code % 10].map(|n| n as u32);
        let tile = Tile { workers: lanes * teams, rows: teams * rows, columns: 4 * lanes * quads, depth: 4 * depth };
        let dispatch = kernel.with(params).element::<T>().constant("IS_ALIGNED", params.in_channels.is_multiple_of(4));
        tile.set_up(dispatch.constant("LANES", lanes).constant("ROLL", tune("T_ROLL", 0) as u32).constant("SKIP", tune("T_SKIP", 1) as u32), params, self.weight.clone())
    }

    /// The variant with cooperative matrices, if the device has them and they tile the channels.
    fn with_matrices(&self, recording: &mut Recording, params: PassParams) -> Result<Option<Tiled>> {
        let Some(matrices) = recording.device().matrices() else { return Ok(None) };
        let (side, channels) = (matrices.side as u32, params.in_channels);
        if size_of::<T>() != 2 || !channels.is_multiple_of(side) || !params.out_channels.is_multiple_of(side) {
            return Ok(None);
        }
        let elements = self.out_channels * self.table.offsets * channels as usize;
        let packed = recording.scratch("the packed weight", 2 * elements)?;
        let pack = PACK_WEIGHT.with(params).matrices(matrices).read(self.weight).write(&packed);
        pack.run(recording, elements.div_ceil(4 * THREADS))?;

        let params = PassParams { weight_column_step: params.offsets * channels, weight_offset_step: channels, ..params };
        let depth = side << (channels / side).trailing_zeros().min(tune("T_DEPTH", 2) as u32);
        let tile = Tile { workers: tune("T_STRIPS", 1) as u32 * 4 * side.max(matrices.largest_subgroup), rows: tune("T_ROWS", 4) as u32 * side, columns: 4 * side, depth };
        Ok(Some(tile.set_up(MULTIPLY_MATRICES.with(params).matrices(matrices).constant("STRIPS", tune("T_STRIPS", 1) as u32), params, packed)))
    }
}

/// The sizes in `tile.wgsl`.
struct Tile {
    workers: u32,
    rows: u32,
    columns: u32,
    depth: u32,
}

impl Tile {
    fn set_up(self, dispatch: Dispatch<'static, PassParams>, params: PassParams, weight: Buffer) -> Tiled {
        let dispatch = dispatch.constant("WORKERS", self.workers).constant("DEPTH", self.depth);
        let dispatch = dispatch.constant("TILE_ROWS", self.rows).constant("TILE_COLUMNS", self.columns);
        let tiles = [(params.end_row - params.first_row).div_ceil(self.rows), params.out_channels.div_ceil(self.columns)];
        Tiled { dispatch, workgroups: tiles[0] as usize * tiles[1] as usize, weight }
    }
}
