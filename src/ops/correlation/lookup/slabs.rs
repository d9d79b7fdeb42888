//! Cutting a batch into slabs: pieces whose windows fit one scratch buffer, and which read one buffer of each input.
//! See `slab.wgsl`.

use std::ops::Range;

use super::Sizes;
use crate::element::Float;
use crate::error::Result;
use crate::runtime::{Buffer, Dispatch, Kernel, Recording, Work, kernel};
use crate::tensor::{Part, Tensor};
pub use crate::wgsl::correlation::lookup::slab::Params as SlabParams;

const MAX_WINDOW_BYTES: usize = 192 << 20;
/// A workgroup may have to walk all the windows of a band, and software adapters cut long loops short.
const MAX_BAND: usize = 1 << 17;
/// The height of a tile in `tiles.wgsl`.
pub const TILE_ROWS: usize = 4;

kernel!(SPREAD: SlabParams = "correlation/lookup/spread");

/// One band of pixels of each of some edges. An edge is an entry of the batch.
pub struct Slab {
    /// The lowest edge. The others use the same buffers.
    pub lead: usize,
    pub edges: usize,
    pub band: Range<usize>,
    pub params: SlabParams,
    /// The parts of the output, or of its gradient, that hold the edges. Their ranges count channel planes.
    outputs: Vec<Part>,
    table: Buffer,
    coords: Buffer,
}

/// Cuts a batch that is not empty into slabs of at most `max_edges` edges, which each fit a submission at `work` for a
/// pixel. `output` may also be its gradient.
///
/// `describe` gives an edge's key, and its frames' places in their buffers. Edges share a slab only if their keys are
/// equal.
pub fn plan<T: Float, K: Ord>(
    recording: &Recording,
    sizes: &Sizes,
    (coords, output): (&Tensor<f32>, &Tensor<T>),
    (max_edges, work): (usize, Work),
    describe: impl Fn(usize) -> (K, [usize; 3]),
) -> Result<Vec<Slab>> {
    let [batch, channels, height, width] = sizes.output;
    let image_pixels = height * width;
    let coords = coords.parts("one image of coords", 2 * image_pixels)?;
    let outputs = output.parts("one channel of the output", image_pixels)?;
    let keyed = (0..batch).map(|edge| {
        let (key, [first, second, pooled]) = describe(edge);
        let parts = [Part::holding(&coords, edge), Part::holding(&outputs, edge * channels)];
        ((parts.map(|part| part.range.start), key), [edge, first, second, pooled].map(|place| place as u32))
    });
    let mut keyed: Vec<_> = keyed.collect();
    keyed.sort();
    let table = upload_edges(recording, &keyed.iter().map(|(_, row)| *row).collect::<Vec<_>>())?;

    let window_bytes = 4 * sizes.planes.len() * (sizes.side + 1).pow(2);
    let room = (MAX_WINDOW_BYTES.min(recording.device().buffer_limit()) / window_bytes)
        .clamp(1, recording.device().most_items(work));
    let band = band_length([height, width], room.min(MAX_BAND));
    let max_edges = if band < image_pixels { 1 } else { (room / image_pixels).min(max_edges).max(1) };
    let (mut slabs, mut first_edge) = (vec![], 0);
    let groups = keyed.chunk_by(|a, b| a.0 == b.0);
    for rows in groups.flat_map(|group| group.chunks(even_step(group.len(), max_edges))) {
        let [lead, last] = [0, rows.len() - 1].map(|row| rows[row].1[0] as usize);
        let coords = Part::holding(&coords, lead);
        for start in (0..image_pixels).step_by(band) {
            let band = start..image_pixels.min(start + band);
            let params = SlabParams {
                first_edge,
                first_pixel: start as u32,
                band: band.len() as u32,
                pixels: (rows.len() * band.len()) as u32,
                image_width: width as u32,
                image_pixels: image_pixels as u32,
                first_coords: coords.range.start as u32,
                radius: sizes.radius as u32,
                levels: sizes.planes.len() as u32,
                channels: channels as u32,
                ..SlabParams::default()
            };
            let outputs = Part::sharing(&outputs, lead * channels..(last + 1) * channels);
            let outputs = outputs.map(|(part, _)| part.clone()).collect();
            let (table, coords) = (table.clone(), coords.buffer.clone());
            slabs.push(Slab { lead, edges: rows.len(), band, params, outputs, table, coords });
        }
        first_edge += rows.len() as u32;
    }
    Ok(slabs)
}

/// Puts rows of `Edge` in `slab.wgsl` on the device.
pub fn upload_edges(recording: &Recording, rows: &[[u32; 4]]) -> Result<Buffer> {
    // Not scratch: the upload comes before the commands that are already recorded.
    let table = recording.device().allocate("the list of edges", size_of_val(rows))?;
    recording.device().write(&table, bytemuck::cast_slice(rows))?;
    Ok(table)
}

/// The length of equal pieces of at most `most` that cover `total`.
fn even_step(total: usize, most: usize) -> usize {
    total.div_ceil(total.div_ceil(most))
}

/// At most `room` pixels, and whole rows of tiles where one fits.
fn band_length([height, width]: [usize; 2], room: usize) -> usize {
    match room / (TILE_ROWS * width) {
        _ if height * width <= room => height * width,
        0 => room,
        tile_rows => even_step(height.div_ceil(TILE_ROWS), tile_rows) * TILE_ROWS * width,
    }
}

impl Slab {
    pub fn pixels(&self) -> usize {
        self.edges * self.band.len()
    }

    pub fn coords(&self) -> &Buffer {
        &self.coords
    }

    /// A kernel with the bindings of `slab.wgsl`.
    pub fn bind(&self, kernel: &'static Kernel<SlabParams>, params: SlabParams) -> Dispatch<'_, SlabParams> {
        kernel.with(params).read("edges", &self.table).read("coords", &self.coords)
    }

    /// Each buffer of the output that holds some of the slab, and the parameters that place it.
    pub fn outputs(&self) -> impl Iterator<Item = (&Buffer, SlabParams)> {
        self.outputs.iter().map(|Part { buffer, range }| {
            (buffer, SlabParams { first_output: range.start as u32, outputs: range.len() as u32, ..self.params })
        })
    }

    fn cells_per_pixel(&self) -> usize {
        self.params.levels as usize * (2 * self.params.radius as usize + 2).pow(2)
    }

    pub fn windows(&self, recording: &mut Recording) -> Result<Buffer> {
        recording.scratch("the windows of this radius", 4 * self.pixels() * self.cells_per_pixel())
    }

    /// The gradient of the windows, for a slab that was planned on the gradient of the output.
    pub fn spread<T: Float>(&self, recording: &mut Recording) -> Result<Buffer> {
        let windows = self.windows(recording)?;
        for (index, (grad_output, params)) in self.outputs().enumerate() {
            let spread = self.bind(&SPREAD, SlabParams { first: (index == 0).into(), ..params });
            let spread = spread
                .constant("HALF", size_of::<T>() == 2)
                .write("windows", &windows)
                .read("grad_output", grad_output);
            spread.run(recording, self.pixels().div_ceil(32) * self.cells_per_pixel().div_ceil(32))?;
        }
        Ok(windows)
    }
}
