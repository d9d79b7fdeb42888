// two.wgsl: fills two buffers.
#import primitives/fill/second

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    fill_two(global_index(at));
}
