// copy.wgsl: copies a run of floats, and rounds them if the output's type is narrower.
#import common/raw_floats, element/*/store

struct Params {
    source_start: u32,
    output_start: u32,
    count: u32,
}

const ROUNDS = 8u;

var<storage, read> source: array<u32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let first = workgroup_index(at.workgroup, at.workgroups) * ROUNDS * THREADS + at.thread;
    // All loads come before the first store, so that they overlap.
    var values: array<f32, ROUNDS>;
    for (var round = 0u; round < ROUNDS; round++) {
        let index = params.source_start + min(first + round * THREADS, params.count - 1u);
        values[round] = float_in(source[word_at(index, HALF)], index, HALF);
    }
    for (var round = 0u; round < ROUNDS; round++) {
        if first + round * THREADS < params.count {
            store(params.output_start + first + round * THREADS, values[round]);
        }
    }
}
