//! An implicit matrix product: a workgroup owns a tile of output rows, and gathers their sources offset by offset.

use crate::element::Float;
use crate::error::Result;
use crate::ops::site_map::gpu::{Table, tune};
use crate::ops::sparse::pass::{Band, Epilogue, Pass, PassParams, finish, passes};
use crate::runtime::{Buffer, Device, Dispatch, Kernel, Recording, kernel};
use crate::tensor::{Rows, Tensor};

/// The products for one sum in one pass on a software adapter: see `MAX_CHANNELS`.
const SOFTWARE_TERMS_PER_PASS: usize = 8192;
const TERMS_PER_PASS: usize = 1 << 20;

kernel!(MULTIPLY: PassParams = [
    "sparse/pass", "sparse/table", "sparse/epilogue", "sparse_conv/tile", "sparse_conv/to_output",
    "sparse_conv/quads", "sparse_conv/multiply",
] for Float);
kernel!(MULTIPLY_PART: PassParams = [
    "sparse/pass", "sparse/table", "sparse/no_output", "sparse_conv/tile", "sparse_conv/to_sums",
    "sparse_conv/quads", "sparse_conv/multiply",
] for Float);
kernel!(MULTIPLY_MATRICES: PassParams = [
    "sparse/pass", "sparse/table", "sparse/epilogue", "sparse_conv/tile", "sparse_conv/to_output",
    "sparse_conv/multiply_matrices",
] for Matrices);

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

/// A kernel set up for a product, and the rows and columns of one of its workgroups.
struct Tiled<'a>(Dispatch<'a, PassParams>, [usize; 2]);

impl<'a, T: Float> Product<'a, T> {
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
            for band in &bands {
                let Pass { params, table, .. } = passes_of(band)[0];
                let order = self.table.order.as_ref().filter(|_| bands.len() == 1);
                let params = self.epilogue.describe(PassParams { is_ordered: order.is_some().into(), ..params });
                let tiled = with_matrices::<T>(recording.device(), params).unwrap_or_else(|| self.plain(&MULTIPLY, params));
                let Epilogue { scale, bias, .. } = self.epilogue;
                let dispatch = tiled.0.read(table).read(order.unwrap_or(table)).read(&sources[0].buffer).read(self.weight);
                let dispatch = dispatch.write(&band.buffer).read(scale.unwrap_or(table)).read(bias.unwrap_or(table));
                dispatch.run(recording, self.tiles(band, tiled.1))?;
            }
            return Ok(output);
        }
        for band in Band::for_sums(recording, &output, self.rows.capacity)? {
            let sums = params.for_band(&band).sums(recording)?;
            for Pass { params, table, source } in passes_of(&band) {
                let Tiled(dispatch, tile) = self.plain(&MULTIPLY_PART, params);
                let dispatch = dispatch.read(table).read(table).read(&sources[source].buffer).read(self.weight);
                dispatch.write(&sums).run(recording, self.tiles(&band, tile))?;
            }
            finish::<T>(recording, params.for_band(&band), &sums, self.epilogue, &band.buffer)?;
            recording.break_submission();
        }
        Ok(output)
    }

    fn tiles(&self, band: &Band, [rows, columns]: [usize; 2]) -> usize {
        band.rows.len().div_ceil(rows) * self.out_channels.div_ceil(columns)
    }

    fn plain<'b>(&self, kernel: &'static Kernel<PassParams>, params: PassParams) -> Tiled<'b> {
        let is_large = self.table.likely_rows(self.rows) >= tune("T_LARGE", 32768);
        // Invocations across and down a tile, and the rows and quads of columns that each takes.
        let code = match self.out_channels {
            ..=16 => tune("T_16", 4_32_1_1_4),
            17..=32 => tune("T_32", 8_16_2_1_4),
            _ if is_large => tune("T_BIG", 8_08_8_2_4),
            _ => tune("T_64", 16_08_4_1_4),
        };
        let [lanes, teams, rows, quads, depth] = [code / 100000, code / 1000 % 100, code / 100 % 10, code / 10 % 10, code % 10];
        let dispatch = kernel.with(params).element::<T>().constant("IS_ALIGNED", params.in_channels.is_multiple_of(4));
        let dispatch = dispatch.constant("WORKERS", (lanes * teams) as u32).constant("TILE_ROWS", (teams * rows) as u32);
        let dispatch = dispatch.constant("TILE_COLUMNS", (4 * lanes * quads) as u32).constant("DEPTH", 4 * depth as u32);
        Tiled(dispatch.constant("LANES", lanes as u32).constant("SKIP", tune("T_SKIP", 1) as u32), [teams * rows, 4 * lanes * quads])
    }
}

/// The variant with cooperative matrices, if the device has them and they tile the channels.
fn with_matrices<'a, T: Float>(device: &Device, params: PassParams) -> Option<Tiled<'a>> {
    let matrices = device.matrices().filter(|matrices| size_of::<T>() == 2 && matrices.largest_subgroup <= 64)?;
    let side = matrices.side as u32;
    let depth = [4, 2, 1].map(|slices| slices * side).into_iter().find(|&depth| params.in_channels.is_multiple_of(depth))?;
    params.out_channels.is_multiple_of(side).then(|| {
        let dispatch = MULTIPLY_MATRICES.with(params).matrices(matrices).constant("DEPTH", depth);
        let dispatch = dispatch.constant("WORKERS", 4 * side.max(matrices.largest_subgroup as u32));
        Tiled(dispatch.constant("TILE_ROWS", 4 * side).constant("TILE_COLUMNS", 4 * side), [4 * side as usize; 2])
    })
}
