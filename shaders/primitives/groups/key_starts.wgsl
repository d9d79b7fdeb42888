// key_starts.wgsl: for each key, the first sorted entry whose key is not lower.

struct Params {
    keys: u32,
    entries: u32,
}

var<storage, read> sorted: array<vec2<u32>>;
var<storage, read_write> starts: array<u32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let key = global_index(at);
    if key >= params.keys {
        return;
    }
    var low = 0u;
    var high = params.entries;
    while low < high {
        let middle = (low + high) / 2u;
        if sorted[middle].x < key {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    starts[key] = low;
}
