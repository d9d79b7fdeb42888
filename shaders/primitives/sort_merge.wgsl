// sort_merge.wgsl: merges each WAYS sorted runs into one, keeping equal keys in their order.
//
// An invocation moves one entry. Its place is the number of entries ahead of it in each run, found by binary
// searches that advance together, so that their loads overlap.

struct Params {
    count: u32,
    // The length of a run: a power of two.
    run: u32,
    // Each this many entries are sorted apart.
    segment: u32,
}

const WAYS = 8u;

var<storage, read> runs: array<vec2<u32>>;
var<storage, read_write> merged: array<vec2<u32>>;

// For four positions: whether an entry is there, and sorts ahead of the one with `key` at `index`.
fn are_ahead(positions: vec4<u32>, last: u32, key: u32, index: u32) -> vec4<u32> {
    let at = min(positions, vec4(last));
    let keys = vec4(runs[at.x].x, runs[at.y].x, runs[at.z].x, runs[at.w].x);
    let ahead = select(keys < vec4(key), keys <= vec4(key), positions < vec4(index));
    return vec4<u32>(ahead) & vec4<u32>(positions == at);
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = global_index(at);
    if index >= params.count {
        return;
    }
    let entry = runs[index];
    let within = index % params.segment;
    let last = min(index - within + params.segment, params.count) - 1u;
    let start = index - (within & (WAYS * params.run - 1u));
    let low_starts = start + vec4(0u, 1u, 2u, 3u) * params.run;
    let high_starts = low_starts + 4u * params.run;
    var low = low_starts;
    var high = high_starts;
    for (var step = params.run / 2u; step > 0u; step /= 2u) {
        low += step * are_ahead(low + (step - 1u), last, entry.x, index);
        high += step * are_ahead(high + (step - 1u), last, entry.x, index);
    }
    low += are_ahead(low, last, entry.x, index);
    high += are_ahead(high, last, entry.x, index);
    let ahead = (low - low_starts) + (high - high_starts);
    merged[start + ahead.x + ahead.y + ahead.z + ahead.w] = entry;
}
