// collect.wgsl: for each element of the input, adds the gradients of the outputs that it won.
#import element/*/load, sparse/common/pass, sparse/common/table

var<storage, read> grad_output: array<Word>;
// From the first source of this pass on.
var<storage, read> winners: array<u32>;
var<storage, read_write> sums: array<f32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let element = element_of(at);
    if !element.exists {
        return;
    }
    var sum = select(sums[element.index], 0.0, params.is_first != 0u);
    for (var line = params.first_line; line < params.end_line; line++) {
        let source = source_of(line, element.row);
        let in_winners = (source - params.first_source) * params.in_channels + element.column;
        if source != NONE && winners[in_winners] == offset_of(line) {
            let index = start_of(source) + element.column;
            sum += widen(grad_output[word_of(index)], index);
        }
    }
    sums[element.index] = sum;
}
