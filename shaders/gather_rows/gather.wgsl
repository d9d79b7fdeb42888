// gather.wgsl: copies the rows that `rows` names. An invocation takes one word of the output.
//
// A word holds 1 << PACKING elements, which may come from different rows and so from different parts of the source.

struct Params {
    row_elements: u32,
    // The room in each, and where their lengths are counted.
    source_rows: u32,
    source_slot: u32,
    output_rows: u32,
    output_slot: u32,
    // The rows that the bound parts hold.
    first_source_row: u32,
    bound_source_rows: u32,
    first_output_row: u32,
    bound_output_rows: u32,
    fault_slot: u32,
}

override PACKING: u32;

@group(0) @binding(2) var<storage, read> source: array<u32>;
@group(0) @binding(3) var<storage, read> rows: array<u32>;
@group(0) @binding(4) var<storage, read_write> output: array<u32>;

fn copy_element(element: u32) {
    // Rows without elements are still checked.
    let width = max(params.row_elements, 1u);
    let output_row = params.first_output_row + element / width;
    if element / width >= params.bound_output_rows || output_row >= live_rows(params.output_rows, params.output_slot) {
        return;
    }
    let row = rows[output_row];
    if row >= live_rows(params.source_rows, params.source_slot) {
        flag_row(params.fault_slot, output_row);
    } else if row - params.first_source_row < params.bound_source_rows && params.row_elements > 0u {
        let at = (row - params.first_source_row) * width + element % width;
        let value = source[at >> PACKING] >> (16u * (at & PACKING));
        output[element >> PACKING] = insertBits(output[element >> PACKING], value, 16u * (element & PACKING), 32u >> PACKING);
    }
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    for (var seat = 0u; seat <= PACKING; seat++) {
        copy_element((global_index(at) << PACKING) + seat);
    }
}
