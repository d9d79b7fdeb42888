// pass.wgsl: the parameters of the kernels that gather along a map's links.
//
// A table has a line for each offset of the kernel. The line holds, for each row that is computed, the source row
// that the offset links it to, or NONE. A `base` is the row or line at the start of the bound buffer.

struct Params {
    rows: u32,
    rows_slot: u32,
    // The band of rows that this pass computes.
    first_row: u32,
    end_row: u32,
    row_base: u32,
    // This dispatch's piece of it: rows, or positions in the order.
    first_position: u32,
    end_position: u32,
    // The source rows that it reads.
    first_source: u32,
    end_source: u32,
    source_base: u32,
    // The lines that it follows.
    first_line: u32,
    end_line: u32,
    line_base: u32,
    line_length: u32,
    offsets: u32,
    // The lines are in the reverse order of the offsets.
    is_mirrored: u32,
    is_ordered: u32,
    // The pass reads every source row.
    has_all_sources: u32,
    // No earlier pass has written these sums.
    is_first: u32,
    in_channels: u32,
    out_channels: u32,
    weight_column_step: u32,
    weight_offset_step: u32,
    weight_channel_step: u32,
    // Whether any weight is not finite. Then comes a bit for each offset and column with such a weight.
    marks_slot: u32,
    has_scale: u32,
    has_bias: u32,
    has_relu: u32,
    // The copies of a gradient's sums, each over a share of the terms.
    slices: u32,
}

fn end_of_live_rows() -> u32 {
    return min(params.end_position, live_rows(params.rows, params.rows_slot));
}

fn offset_of(line: u32) -> u32 {
    return select(line, params.offsets - 1u - line, params.is_mirrored != 0u);
}

fn mark_word(offset: u32, column: u32) -> u32 {
    return params.marks_slot + 1u + offset * ceil_div(params.out_channels, 32u) + column / 32u;
}

// For kernels with an invocation for each element of their rows.
struct Element {
    exists: bool,
    // Counted from the first row.
    index: u32,
    row: u32,
    column: u32,
}

fn element_of(at: Invocation) -> Element {
    let index = global_index(at);
    let row = params.first_position + index / params.out_channels;
    let skipped = (params.first_position - params.first_row) * params.out_channels;
    return Element(row < end_of_live_rows(), skipped + index, row, index % params.out_channels);
}
