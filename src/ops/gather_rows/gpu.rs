use super::no_such_row;
use crate::element::Element;
use crate::error::{Result, within_limit};
use crate::primitives::THREADS;
use crate::runtime::{Recording, kernel, params};
use crate::tensor::{Rows, Tensor};

params! {
    struct GatherParams {
        row_elements: u32,
        source_rows: u32,
        source_slot: u32,
        output_rows: u32,
        output_slot: u32,
        first_source_row: u32,
        bound_source_rows: u32,
        first_output_row: u32,
        bound_output_rows: u32,
        fault_slot: u32,
    }
}

kernel!(GATHER: GatherParams = ["gather_rows/gather"]);

pub fn gather_rows<T: Element>(
    recording: &mut Recording,
    (source, source_rows): (&Tensor<T>, Rows),
    (rows, output_rows): (&Tensor<i32>, Rows),
    shape: &[usize],
) -> Result<Tensor<T>> {
    within_limit("the number of rows in source", source_rows.capacity, i32::MAX as usize)?;
    let output = recording.output(shape)?.counted_by(0, output_rows.slot);
    let (rows, row_elements) = (rows.whole("rows")?, shape[1..].iter().product::<usize>());
    let fault = recording.watch_rows(rows, 1, |position, row| no_such_row(position, row[0] as i32));
    let elements_in_word = 4 / size_of::<T>();
    let sources = source.parts("one row of source", row_elements)?;
    for output in output.parts("one row of source", row_elements)? {
        let bound_rows = if row_elements == 0 { shape[0] } else { output.range.len() };
        for source in &sources {
            let params = GatherParams {
                row_elements: row_elements as u32,
                source_rows: source_rows.capacity as u32,
                source_slot: source_rows.slot_index(),
                output_rows: output_rows.capacity as u32,
                output_slot: output_rows.slot_index(),
                first_source_row: source.range.start as u32,
                bound_source_rows: source.range.len() as u32,
                first_output_row: output.range.start as u32,
                bound_output_rows: bound_rows as u32,
                fault_slot: fault.index(),
            };
            let gather =
                GATHER.with(params).constant("PACKING", elements_in_word.ilog2()).read(&source.buffer).read(rows);
            gather
                .write(&output.buffer)
                .run(recording, (bound_rows * row_elements.max(1)).div_ceil(elements_in_word * THREADS))?;
        }
    }
    Ok(output)
}
