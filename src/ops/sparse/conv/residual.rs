//! Adding a residual takes a pass of its own, as the products already bind all the buffers that WebGPU allows.

use crate::element::Float;
use crate::error::{Result, require};
use crate::ops::sparse::check_features;
use crate::primitives::THREADS;
use crate::runtime::{Recording, Work, kernel};
use crate::tensor::{Part, Rows, Tensor};
use crate::wgsl::sparse::conv::add_residual::Params as AddParams;

kernel!(ADD: AddParams = "sparse/conv/add_residual");

pub fn check(shape: &[usize], rows: usize, channels: usize) -> Result<()> {
    check_channels(check_features("residual", shape, rows)?, channels)
}

pub fn check_channels(channels: usize, wanted: usize) -> Result<()> {
    require!(channels == wanted, "residual must have the {wanted} channels of the output, but has {channels}");
    Ok(())
}

pub fn add<T: Float>(
    recording: &mut Recording,
    sums: &Tensor<T>,
    residual: &Tensor<T>,
    rows: Rows,
    relu: bool,
) -> Result<Tensor<T>> {
    let channels = sums.shape()[1];
    let output = recording.output_features(rows, channels)?;
    let residuals = residual.parts("an element", 1)?;
    for (sums, output) in sums.parts("an element", 1)?.iter().zip(output.parts("an element", 1)?) {
        for (residual, elements) in Part::sharing(&residuals, sums.range.clone()) {
            let params = AddParams {
                start: elements.start as u32,
                end: elements.end as u32,
                sums_base: sums.range.start as u32,
                residual_base: residual.range.start as u32,
                channels: channels as u32,
                rows: rows.capacity as u32,
                rows_slot: rows.slot_index(),
                has_relu: relu.into(),
            };
            recording.spend(elements.len(), Work::Loads(3));
            let add = ADD.with(params).element::<T>().read("sums", &sums.buffer).read("residual", &residual.buffer);
            add.write("output", &output.buffer).run(recording, elements.len().div_ceil(THREADS))?;
        }
    }
    Ok(output)
}
