// all_pairs.wgsl: fills the entries of the IoU matrix for which the bound parts hold both boxes and the entry.
//
// An invocation takes one entry. The kind of box supplies `measure(row, column)`.

struct Params {
    offset: FloatBits,
    wants_common_area: u32,
    columns: u32,
    // The entries of the matrix that the bound part holds.
    first_entry: u32,
    entries: u32,
    // The rows to fill, the first in the bound part of `a`, and the columns that the bound part of `b` has.
    first_row: u32,
    rows: u32,
    first_bound_row: u32,
    first_column: u32,
    bound_columns: u32,
    first_workgroup: u32,
}

var<storage, read_write> output: array<u32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = params.first_workgroup * THREADS + global_index(at);
    let row = index / params.bound_columns;
    let column = index % params.bound_columns;
    let entry = (params.first_row + row) * params.columns + params.first_column + column - params.first_entry;
    if row < params.rows && entry < params.entries {
        output[entry] = measure(params.first_row + row - params.first_bound_row, column);
    }
}
