//! Gathering along a map's links when the table, the features or the output span several buffers.
//!
//! A pass is one dispatch. It serves a band of rows, from some lines of the table and one band of their sources. The
//! passes of a band add up in f32, and [`finish`] rounds the sums once.

use std::ops::Range;

use crate::element::Float;
use crate::error::Result;
use crate::ops::sparse::site_map::gpu::Table;
use crate::primitives::THREADS;
use crate::runtime::{Buffer, Dispatch, Recording, Work, kernel};
use crate::tensor::{Rows, Tensor};
pub use crate::wgsl::sparse::common::pass::Params as PassParams;

kernel!(FINISH: PassParams = "sparse/common/finish");

/// Consecutive rows of a matrix that lie in one buffer.
#[derive(Clone)]
pub struct Band {
    pub buffer: Buffer,
    /// The row at the start of the buffer.
    pub base: usize,
    pub rows: Range<usize>,
}

impl Band {
    /// The first `rows` rows of a matrix, in bands of at most `most`. There is always one, if only an empty one.
    pub fn cut<T: Float>(matrix: &Tensor<T>, rows: usize, most: usize) -> Result<Vec<Self>> {
        let mut bands = vec![];
        for part in matrix.parts("a row of features", matrix.shape()[1])? {
            let (base, end) = (part.range.start, part.range.end.min(rows));
            let band = |start: usize| Self {
                buffer: part.buffer.clone(),
                base,
                rows: start..end.min(start.saturating_add(most)),
            };
            bands.extend((base..end.max(1)).step_by(most).map(band));
        }
        Ok(bands)
    }

    /// Bands whose f32 sums fit one buffer.
    pub fn for_sums<T: Float>(recording: &Recording, matrix: &Tensor<T>, rows: usize) -> Result<Vec<Self>> {
        Self::cut(matrix, rows, recording.device().buffer_limit() / (4 * matrix.shape()[1]))
    }
}

impl PassParams {
    pub fn new(rows: Rows, in_channels: usize, out_channels: usize) -> Self {
        let (in_channels, out_channels) = (in_channels as u32, out_channels as u32);
        Self { rows: rows.capacity as u32, rows_slot: rows.slot_index(), in_channels, out_channels, ..Self::default() }
    }

    pub fn for_band(self, band: &Band) -> Self {
        let (first_row, end_row) = (band.rows.start as u32, band.rows.end as u32);
        Self { first_row, end_row, row_base: band.base as u32, ..self }.for_piece(band.rows.clone())
    }

    pub fn for_piece(self, positions: Range<usize>) -> Self {
        Self { first_position: positions.start as u32, end_position: positions.end as u32, ..self }
    }

    pub fn lines(self) -> usize {
        (self.end_line - self.first_line) as usize
    }

    /// Runs a kernel that has an invocation for each element of the band, and follows each of the pass's lines.
    pub fn for_elements<'a>(
        self,
        recording: &mut Recording,
        dispatch: impl Fn(Self) -> Dispatch<'a, Self>,
    ) -> Result<()> {
        let (rows, channels) = (self.first_row as usize..self.end_row as usize, self.out_channels as usize);
        recording.in_pieces(rows, (1, Work::Loads(self.lines() as u64 * channels as u64)), |recording, rows| {
            dispatch(self.for_piece(rows.clone())).run(recording, (rows.len() * channels).div_ceil(THREADS))
        })
    }

    /// Room for the f32 sums of the band's rows.
    pub fn sums(self, recording: &mut Recording) -> Result<Buffer> {
        recording.scratch("partial sums", 4 * self.elements())
    }

    /// The elements of the band's rows.
    pub fn elements(self) -> usize {
        (self.end_row - self.first_row) as usize * self.out_channels as usize
    }
}

pub struct Pass<'a> {
    pub params: PassParams,
    pub table: &'a Buffer,
    /// A position in the bands of sources.
    pub source: usize,
}

/// The passes that the rows in `params` need, each of at most `most_lines` lines of the table.
pub fn passes<'a>(params: PassParams, table: &'a Table, sources: &[Band], most_lines: usize) -> Vec<Pass<'a>> {
    let mut passes = vec![];
    for part in &table.parts {
        for first_line in part.range.clone().step_by(most_lines) {
            for (source, band) in sources.iter().enumerate() {
                let params = PassParams {
                    first_source: band.rows.start as u32,
                    end_source: band.rows.end as u32,
                    source_base: band.base as u32,
                    first_line: first_line as u32,
                    end_line: part.range.end.min(first_line + most_lines) as u32,
                    line_base: part.range.start as u32,
                    line_length: table.line_length as u32,
                    offsets: table.offsets as u32,
                    is_mirrored: table.is_mirrored.into(),
                    has_all_sources: (sources.len() == 1).into(),
                    is_first: passes.is_empty().into(),
                    ..params
                };
                passes.push(Pass { params, table: &part.buffer, source });
            }
        }
    }
    passes
}

/// What is done to a sum before it is stored.
#[derive(Clone, Copy, Default)]
pub struct Epilogue<'a> {
    pub scale: Option<&'a Buffer>,
    pub bias: Option<&'a Buffer>,
    pub relu: bool,
}

impl Epilogue<'_> {
    pub fn describe(self, params: PassParams) -> PassParams {
        let (has_scale, has_bias) = (self.scale.is_some().into(), self.bias.is_some().into());
        PassParams { has_scale, has_bias, has_relu: self.relu.into(), ..params }
    }
}

/// Stores a band's sums in `output`.
pub fn finish<T: Float>(
    recording: &mut Recording,
    params: PassParams,
    sums: &Buffer,
    epilogue: Epilogue<'_>,
    output: &Buffer,
) -> Result<()> {
    let finish = FINISH.with(epilogue.describe(params)).element::<T>().read("sums", sums);
    let finish = finish
        .read("scale", epilogue.scale.unwrap_or(sums))
        .read("bias", epilogue.bias.unwrap_or(sums))
        .write("output", output);
    finish.run(recording, params.elements().div_ceil(THREADS))
}
