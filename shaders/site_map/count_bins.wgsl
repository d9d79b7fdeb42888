// count_bins.wgsl: notes each row's absences, and after the table's last part its rank in its bin.

@group(0) @binding(2) var<storage, read> table: array<u32>;
@group(0) @binding(3) var<storage, read_write> ranked: array<vec2<u32>>;
@group(0) @binding(4) var<storage, read_write> bins: array<atomic<u32>>;

// Past the bound lines it is 0. No load is in a branch, so that several are in flight at once.
fn link_bit(line: u32, row: u32) -> u32 {
    let source = table[(min(line, params.end_line - 1u) - params.first_line) * params.line_length + row];
    return u32((source != NONE) & (line < params.end_line)) << line;
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let row = global_index(at);
    if row >= live_rows(params.rows, params.rows_slot) {
        return;
    }
    var entry = vec2(NONE);
    if params.first_line != 0u {
        entry = ranked[row];
    }
    for (var line = params.first_line; line < params.end_line; line += 3u) {
        entry.x &= ~(link_bit(line, row) | link_bit(line + 1u, row) | link_bit(line + 2u, row));
    }
    if params.end_line == params.offsets {
        entry.y = atomicAdd(&bins[bin_of(row, entry.x)], 1u);
    }
    ranked[row] = entry;
}
