// pool.wgsl: what the forward kernels share. Each is three more files:
//
// - A way to share out the cells (pool_*.wgsl). It, or words.wgsl for it, declares the features, and supplies
//   `load_quad(planes, offset)`.
// - A way to reduce a cell of four channels (reduce_*.wgsl). It supplies the type `Partial`, `reduce(roi, cell, planes,
//   first, step)` over every `step`th row (x) and column (y) of the cell's samples, `combine` and `value_of`.
// - Where the result goes (put_*.wgsl).
#import roi/tables

var<storage, read> headers: array<u32>;
var<storage, read> taps: array<TapPair>;

// Where a cell's pairs of row taps (x) and column taps (y) start, and how many there are.
struct CellTaps {
    first: vec2<u32>,
    pairs: vec2<u32>,
}

fn taps_of(roi: u32, cell: u32) -> CellTaps {
    let lines = vec2(cell / cell_columns(), cell_rows() + cell % cell_columns());
    return CellTaps(pair_at(roi, 0u, 0u) + lines, vec2(headers[line_at(roi, lines.x)], headers[line_at(roi, lines.y)]));
}

fn tap_pair(first: u32, pair: u32) -> TapPair {
    return taps[first + pair * (cell_rows() + cell_columns())];
}

fn output_at(roi: u32, channel: u32, cell: u32) -> u32 {
    return (params.first_output + roi * params.channels + channel) * cell_rows() * cell_columns() + cell;
}
