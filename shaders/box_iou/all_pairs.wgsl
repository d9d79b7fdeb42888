// all_pairs.wgsl: fills a part of the matrix of each box of `a` with each of `b`. An invocation takes one entry.
//
// The kind of box supplies `measure(row, column)`.

struct Params {
    offset: u32,
    wants_common_area: u32,
    columns: u32,
    // The entries of the matrix that the bound part holds.
    first_entry: u32,
    entries: u32,
}

@group(0) @binding(4) var<storage, read_write> output: array<u32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = global_index(at);
    if index < params.entries {
        let entry = params.first_entry + index;
        output[index] = measure(entry / params.columns, entry % params.columns);
    }
}
