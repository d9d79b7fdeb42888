// add_slices.wgsl: adds up the slices of a gradient, and stores it.
#import element/*/store, sparse/conv/column_sums

struct Params {
    slices: u32,
    elements: u32,
}

var<storage, read> sums: array<f32>;

fn term_at(slice: u32, element: u32) -> f32 {
    return sums[slice * params.elements + element];
}

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let element = index_of(workgroup) * COLUMNS + thread % COLUMNS;
    let sum = column_sum(0u, ROWS_AT_ONCE, params.slices, min(element, params.elements - 1u), thread);
    if thread < COLUMNS && element < params.elements {
        store(element, sum);
    }
}
