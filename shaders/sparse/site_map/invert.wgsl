// invert.wgsl: writes each link of a table at its other end, in a table that starts as NONE.
//
// At one offset no two rows share that end, so each entry has one writer.

struct Params {
    lines: u32,
    rows: u32,
    rows_slot: u32,
    out_rows: u32,
    // Where those lines start in the two buffers.
    from_line: u32,
    to_line: u32,
}

const LINES_PER_THREAD = 9u;

var<storage, read> table: array<u32>;
var<storage, read_write> inverse: array<u32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = workgroup_index(at.workgroup, at.workgroups);
    let shares = ceil_div(params.lines, LINES_PER_THREAD);
    let row = index / shares * THREADS + at.thread;
    if row >= live_rows(params.rows, params.rows_slot) {
        return;
    }
    let first = index % shares * LINES_PER_THREAD;
    for (var line = first; line < min(first + LINES_PER_THREAD, params.lines); line++) {
        let out_row = table[(params.from_line + line) * params.rows + row];
        if out_row < params.out_rows {
            inverse[(params.to_line + line) * params.out_rows + out_row] = row;
        }
    }
}
