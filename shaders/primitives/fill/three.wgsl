// three.wgsl: fills three buffers.
#import primitives/fill/second

var<storage, read_write> third: array<vec4<u32>>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let quad = global_index(at);
    fill_two(quad);
    if quad < params.quads.z {
        third[params.first_quads.z + quad] = params.values.zzzz;
    }
}
