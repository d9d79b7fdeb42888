// sort.wgsl: the simplest client of a sort.

struct Params {
    count: u32,
}

@group(0) @binding(2) var<storage, read> keys: array<u32>;
@group(0) @binding(3) var<storage, read_write> sorted: array<vec2<u32>>;

fn sort_entry(index: u32) -> vec2<u32> {
    return vec2(keys[index], index);
}
