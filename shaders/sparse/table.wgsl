// table.wgsl: reads the table of a pass.

@group(0) @binding(2) var<storage, read> table: array<u32>;

// A row's source, or NONE if it has none among the sources of this pass.
fn source_of(line: u32, row: u32) -> u32 {
    let source = table[(line - params.line_base) * params.line_length + row];
    return select(NONE, source, source - params.first_source < params.end_source - params.first_source);
}

// The element at which a source row starts in its buffer.
fn start_of(source: u32) -> u32 {
    return (source - params.source_base) * params.in_channels;
}
