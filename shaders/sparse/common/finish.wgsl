// finish.wgsl: stores the sums of several passes.
#import sparse/common/pass, sparse/common/to_output

var<storage, read> sums: array<f32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let element = element_of(at);
    if element.exists {
        emit(element.row, element.column, sums[element.index]);
    }
}
