// index_place.wgsl: the entries that sort_tiles.wgsl sorts to order each chunk as the index does. See place.wgsl.
#import boxes/nms/state, primitives/sort_tiles

var<storage, read> leaves: array<u32>;

fn sort_entry(rank: u32) -> vec2<u32> {
    return vec2(leaves[rank], rank);
}
