// add_residual.wgsl: an invocation adds one element of the residual to a layer's result.
#import element/*/load, element/*/store

struct Params {
    // The elements to add, counted in the whole tensors.
    start: u32,
    end: u32,
    // The first element in the bound part of the sums and the output, and in that of the residual.
    sums_base: u32,
    residual_base: u32,
    channels: u32,
    rows: u32,
    rows_slot: u32,
    has_relu: u32,
}

var<storage, read> sums: array<Word>;
var<storage, read> residual: array<Word>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let element = params.start + global_index(at);
    if element < min(params.end, live_rows(params.rows, params.rows_slot) * params.channels) {
        let own = element - params.sums_base;
        let other = element - params.residual_base;
        let value = widen(sums[word_of(own)], own) + widen(residual[word_of(other)], other);
        store(own, select(value, 0.0, params.has_relu != 0u && is_negative(bitcast<u32>(value))));
    }
}
