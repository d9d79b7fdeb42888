// sort.wgsl: the simplest client of a sort.
#import primitives/sort_tiles

struct Params {
    count: u32,
}

var<storage, read> keys: array<u32>;

fn sort_entry(index: u32) -> vec2<u32> {
    return vec2(keys[index], index);
}
