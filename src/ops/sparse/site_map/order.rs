//! Ordering a table's rows so that neighbours use the same offsets. See `order.wgsl`.

use super::gpu::Table;
use crate::error::Result;
use crate::primitives::{THREADS, fill, scan};
use crate::runtime::{Device, Recording, kernel};
use crate::tensor::Rows;
use crate::wgsl::sparse::site_map::order::{KEY_BITS, Params as OrderParams};

/// The lines that a key describes.
const MAX_OFFSETS: usize = 27;
/// With fewer rows, sorting them takes longer than the products that it saves.
const MIN_ROWS: usize = 1 << 15;

kernel!(COUNT_BINS: OrderParams = "sparse/site_map/count_bins");
scan!(START_BINS: OrderParams = "sparse/site_map/start_bins");
kernel!(PLACE: OrderParams = "sparse/site_map/place");

/// A row's position in the order is in the row's own chunk. Larger chunks sort better, but a band of features takes
/// whole ones, so a chunk of 256 channels is kept within a buffer.
pub fn chunk_rows(device: &Device) -> usize {
    1 << (device.buffer_limit() / 1024).ilog2().clamp(15, 20)
}

impl Table {
    /// The table with an order, if that is worth its making.
    pub fn ordered(&self, recording: &mut Recording, rows: Rows) -> Result<Self> {
        let is_worthwhile = (4..=MAX_OFFSETS).contains(&self.offsets) && self.likely_rows(rows) >= MIN_ROWS;
        // There are at most two bins for each row.
        if self.order.is_some() || !is_worthwhile || 8 * rows.capacity > recording.device().buffer_limit() {
            return Ok(self.clone());
        }
        const WHAT: &str = "the order of sites";
        let chunk = chunk_rows(recording.device());
        let (count, workgroups) = (rows.capacity.div_ceil(chunk) << KEY_BITS, rows.capacity.div_ceil(THREADS));
        let params = OrderParams {
            rows: rows.capacity as u32,
            rows_slot: rows.slot_index(),
            offsets: self.offsets as u32,
            line_length: self.line_length as u32,
            chunk_bits: chunk.ilog2(),
            segments: 1,
            items: count as u32,
            ..Default::default()
        };
        let (bins, ranked) = (recording.scratch(WHAT, 4 * count)?, recording.scratch(WHAT, 8 * rows.capacity)?);
        fill(recording, &bins, 0..count, 0)?;
        for part in &self.parts {
            let params = OrderParams { first_line: part.range.start as u32, end_line: part.range.end as u32, ..params };
            COUNT_BINS
                .with(params)
                .read("table", &part.buffer)
                .write("ranked", &ranked)
                .write("bins", &bins)
                .run(recording, workgroups)?;
        }
        START_BINS.run(recording, 1, count, |kernel| kernel.with(params).write("bins", &bins))?;
        let order = recording.scratch(WHAT, 8 * rows.capacity)?;
        PLACE
            .with(params)
            .read("ranked", &ranked)
            .read("bins", &bins)
            .write("order", &order)
            .run(recording, workgroups)?;
        Ok(Self { order: Some(order), ..self.clone() })
    }
}
