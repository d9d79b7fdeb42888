// mark.wgsl: sets the bit of each cell in which a channel is not zero. The bitmap must start clear.
#import element/*/load, sparse/dense/grid

var<storage, read> dense: array<Word>;
var<storage, read_write> bitmap: array<atomic<u32>>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = global_index(at);
    // By its bits, so that subnormals and NaN count.
    if index < params.elements && bitcast<u32>(widen(dense[word_of(index)], index)) << 1u != 0u {
        let element = params.first_element + index;
        let cell = element / (params.channels * params.cells) * params.cells + element % params.cells;
        atomicOr(&bitmap[cell / 32u], 1u << (cell % 32u));
    }
}
