// grad_bias.wgsl: an invocation adds one channel of every `slices`-th row to its slice's sum.
#import element/*/load, sparse/common/pass

var<storage, read> grad_output: array<Word>;
var<storage, read_write> sums: array<f32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = global_index(at);
    let slice = index / params.out_channels;
    if slice >= params.slices {
        return;
    }
    let end = end_of_live_rows();
    var sum = 0.0;
    for (var row = params.first_row + slice; row < end; row += params.slices) {
        let element = (row - params.row_base) * params.out_channels + index % params.out_channels;
        sum += widen(grad_output[word_of(element)], element);
    }
    sums[index] += sum;
}
