// order.wgsl: the entries that sort_tiles.wgsl sorts, so that rows with like sets of links come together.
//
// A key has a bit set for each line in which the row has no link. So the rows with most work tend to come first, and
// rows past the count come last.

struct Params {
    count: u32,
    rows_slot: u32,
    offsets: u32,
    line_length: u32,
}

@group(0) @binding(2) var<storage, read> table: array<u32>;
@group(0) @binding(3) var<storage, read_write> sorted: array<vec2<u32>>;

fn sort_entry(row: u32) -> vec2<u32> {
    var key = NONE;
    if row < live_rows(params.count, params.rows_slot) {
        key = 0u;
        for (var line = 0u; line < params.offsets; line++) {
            key |= u32(table[line * params.line_length + row] == NONE) << line;
        }
    }
    return vec2(key, row);
}
