// finish.wgsl: adds up the slices of each sum in a fixed order, and stores it.
#import sparse/common/pass, sparse/common/to_output

var<storage, read> sums: array<f32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let element = element_of(at);
    if !element.exists {
        return;
    }
    let elements = (params.end_row - params.first_row) * params.out_channels;
    var sum = sums[element.index];
    for (var slice = 1u; slice < params.slices; slice++) {
        sum += sums[slice * elements + element.index];
    }
    emit(element.row, element.column, sum);
}
