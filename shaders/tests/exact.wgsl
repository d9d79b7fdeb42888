// exact.wgsl: applies common/exact.wgsl to pairs of operands.
#import common/exact

struct Params {
    count: u32,
}

var<storage, read> pairs: array<vec2<u32>>;
var<storage, read_write> results: array<vec4<u32>>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = global_index(at);
    if index < params.count {
        let a = pairs[index].x;
        let b = pairs[index].y;
        results[index] = vec4(exact_add(a, b), exact_mul(a, b), exact_div(a, b), exact_from(a >> 1u));
    }
}
