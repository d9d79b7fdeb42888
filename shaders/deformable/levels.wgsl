// levels.wgsl: writes four levels' entries of their table. That is quicker than an upload, and a graph can capture it.

struct Params {
    widths: vec4<u32>,
    heights: vec4<u32>,
    first_cells: vec4<u32>,
    first_level: u32,
}

var<storage, read_write> levels: array<vec4<u32>>;

@compute @workgroup_size(4)
fn main(@builtin(local_invocation_index) thread: u32) {
    levels[params.first_level + thread] = vec4(params.widths[thread], params.heights[thread], params.first_cells[thread], 0u);
}
