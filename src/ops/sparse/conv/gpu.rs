//! An implicit matrix product: a workgroup owns a tile of output rows, and gathers their sources offset by offset.

use super::tiling::Tiling;
use crate::element::Float;
use crate::error::Result;
use crate::ops::sparse::pass::{Band, Epilogue, Pass, PassParams, finish, passes};
use crate::ops::sparse::site_map::gpu::Table;
use crate::ops::sparse::site_map::order::chunk_rows;
use crate::primitives::in_whole_quads;
use crate::runtime::{Buffer, Recording};
use crate::tensor::{Rows, Tensor};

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
            marks_slot: recording.slots(1 + self.table.offsets * self.out_channels.div_ceil(32)).index(),
            ..PassParams::new(self.rows, in_channels, self.out_channels)
        };
        let sources = Band::cut(&in_whole_quads(recording, self.sources.0)?, self.sources.1.capacity, usize::MAX)?;
        // A line takes an invocation under four iterations for each channel. `MAX_CHANNELS` lets a pass have one.
        let terms = recording.device().adapter().loop_budget() / 4;
        let most_lines = terms / in_channels.next_multiple_of(32);
        let finishes = passes(params, self.table, &sources, most_lines).len() == 1;
        let tiling = Tiling::choose::<T>(recording.device(), params, self.table.likely_rows(self.rows), finishes);
        let weight = tiling.pack::<T>(recording, params, self.weight)?;

        let bands = match finishes {
            true => Band::cut(&output, self.rows.capacity, usize::MAX)?,
            false => Band::for_sums(recording, &output, self.rows.capacity)?,
        };
        // A band walks the whole of each chunk of the order that it meets, which short bands would not repay.
        let suits_order = bands.len() == 1 || bands[0].rows.len() >= chunk_rows(recording.device()) / 2;
        let order = self.table.order.as_ref().filter(|_| suits_order);
        for band in &bands {
            let params =
                self.epilogue.describe(PassParams { is_ordered: order.is_some().into(), ..params.for_band(band) });
            let sums = (!finishes).then(|| params.sums(recording)).transpose()?;
            for Pass { params, table, source } in passes(params, self.table, &sources, most_lines) {
                let [order, scale, bias] =
                    [order, self.epilogue.scale, self.epilogue.bias].map(|buffer| buffer.unwrap_or(table));
                tiling.run::<T>(recording, params, |kernel| {
                    let kernel = kernel
                        .read("table", table)
                        .read("order", order)
                        .read("features", &sources[source].buffer)
                        .read("weight", &weight);
                    match &sums {
                        Some(sums) => kernel.write("output", sums),
                        None => kernel.write("output", &band.buffer).read("scale", scale).read("bias", bias),
                    }
                })?;
            }
            if let Some(sums) = &sums {
                finish::<T>(recording, params, sums, self.epilogue, &band.buffer)?;
            }
        }
        Ok(output)
    }
}
