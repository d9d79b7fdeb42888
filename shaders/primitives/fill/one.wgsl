// one.wgsl: fills one buffer.
#import primitives/fill/ranges

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    fill_first(global_index(at));
}
