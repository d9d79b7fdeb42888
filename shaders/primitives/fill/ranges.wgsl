// ranges.wgsl: sets a range of each of up to three buffers to a value, four words to an invocation.
//
// WebGPU lets no buffer stand in for a missing one, so each number of them has a kernel.

struct Params {
    first_quads: vec4<u32>,
    quads: vec4<u32>,
    values: vec4<u32>,
}

var<storage, read_write> first: array<vec4<u32>>;

fn fill_first(quad: u32) {
    if quad < params.quads.x {
        first[params.first_quads.x + quad] = params.values.xxxx;
    }
}
