// fill.wgsl: sets a range of a buffer to one value, four words to an invocation.

struct Params {
    first_quad: u32,
    quads: u32,
    value: u32,
}

var<storage, read_write> output: array<vec4<u32>>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let quad = global_index(at);
    if quad < params.quads {
        output[params.first_quad + quad] = vec4(params.value);
    }
}
