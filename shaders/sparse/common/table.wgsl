// table.wgsl: reads the table of a pass.
#import sparse/common/pass

var<storage, read> table: array<u32>;

fn table_entry(line: u32, row: u32) -> u32 {
    return table[(line - params.line_base) * params.line_length + row];
}

fn among_sources(source: u32) -> u32 {
    return select(NONE, source, source - params.first_source < params.end_source - params.first_source);
}

// A row's source, or NONE if it has none among the sources of this pass.
fn source_of(line: u32, row: u32) -> u32 {
    return among_sources(table_entry(line, row));
}

// The element at which a source row starts in its buffer.
fn start_of(source: u32) -> u32 {
    return (source - params.source_base) * params.in_channels;
}
