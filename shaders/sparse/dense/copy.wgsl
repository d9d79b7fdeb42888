// copy.wgsl: copies some channels of a row to its cell, or back. A row that is passed over gets zeros.
#import element/*/load, element/*/store, sparse/dense/grid

const CHANNELS_PER_THREAD = 16u;

var<storage, read> coords: array<u32>;
// NONE for a duplicate, and for a row outside the grid.
var<storage, read> first_rows: array<u32>;
var<storage, read> input: array<Word>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = workgroup_index(at.workgroup, at.workgroups);
    let shares = ceil_div(params.channels, CHANNELS_PER_THREAD);
    let row = params.first_row + index / shares * THREADS + at.thread;
    if row >= min(params.end_row, live_rows(params.rows, params.rows_slot)) {
        return;
    }
    let is_site = params.has_first_rows == 0u || first_rows[row] != NONE;
    let start = row * (params.axes + 1u);
    var cell = coords[start] * params.channels;
    for (var axis = 0u; axis < params.axes; axis++) {
        cell = cell * params.sizes[axis] + coords[start + 1u + axis];
    }

    let first = index % shares * CHANNELS_PER_THREAD;
    for (var channel = first; channel < min(first + CHANNELS_PER_THREAD, params.channels); channel++) {
        let in_dense = cell + channel * params.cells - params.first_element;
        let in_rows = (row - params.first_row) * params.channels + channel;
        let ends = select(vec2(in_dense, in_rows), vec2(in_rows, in_dense), params.is_to_dense != 0u);
        if is_site && in_dense < params.elements {
            store(ends.y, widen(input[word_of(ends.x)], ends.x));
        } else if !is_site && params.is_to_dense == 0u {
            store(in_rows, 0.0);
        }
    }
}
