use super::no_such_row;
use crate::element::Element;
use crate::error::Result;
use crate::ops::parts_of_rows;
use crate::primitives::THREADS;
use crate::runtime::{Recording, Work, kernel};
use crate::tensor::{Part, Rows, Tensor};
use crate::wgsl::boxes::gather_rows::gather::Params as GatherParams;

kernel!(GATHER: GatherParams = "boxes/gather_rows/gather");

pub fn gather_rows<T: Element>(
    recording: &mut Recording,
    (source, source_rows): (&Tensor<T>, Rows),
    (rows, output_rows): (&Tensor<i32>, Rows),
    shape: &[usize],
) -> Result<Tensor<T>> {
    let output = recording.output(shape)?.counted_by(0, output_rows.slot).drawn_from(source);
    let row_elements = shape[1..].iter().product::<usize>();
    let (width, elements_in_word) = (row_elements.max(1), 4 / size_of::<T>());
    let (sources, mut outputs) = (source.parts("an element", 1)?, output.parts("an element", 1)?);
    if row_elements == 0 {
        // There is nothing to copy, but each entry of `rows` is still checked.
        outputs[0].range = 0..shape[0];
    }
    let row_and_element = |element: usize| [element / width, element % width].map(|number| number as u32);
    for entries in parts_of_rows(rows, "an entry of rows", output_rows)? {
        let first_entry = entries.range.start;
        let fault =
            recording.watch_rows(&entries.buffer, 1, move |entry, row| no_such_row(first_entry + entry, row[0] as i32));
        for (output, elements) in Part::sharing(&outputs, first_entry * width..entries.range.end * width) {
            let [start, end] = [elements.start, elements.end].map(|element| element - output.range.start);
            for source in &sources {
                let params = GatherParams {
                    source_start: row_and_element(source.range.start),
                    source_end: row_and_element(source.range.end),
                    row_elements: row_elements as u32,
                    source_rows: source_rows.capacity as u32,
                    source_slot: source_rows.slot_index(),
                    output_rows: output_rows.capacity as u32,
                    output_slot: output_rows.slot_index(),
                    first_entry: first_entry as u32,
                    first_output: output.range.start as u32,
                    start: start as u32,
                    end: end as u32,
                    fault_slot: fault.index(),
                };
                let gather = GATHER.with(params).constant("PACKING", elements_in_word.ilog2());
                let words = end.div_ceil(elements_in_word) - start / elements_in_word;
                recording.spend(elements.len(), Work::LoadsAtWorst(2));
                gather
                    .read("source", &source.buffer)
                    .read("rows", &entries.buffer)
                    .write("output", &output.buffer)
                    .run(recording, words.div_ceil(THREADS))?;
            }
        }
    }
    Ok(output)
}
