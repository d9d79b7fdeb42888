// index_place.wgsl: the entries that sort_tiles.wgsl sorts to order each chunk as the index does. See place.wgsl.

@group(0) @binding(2) var<storage, read> leaves: array<u32>;
@group(0) @binding(3) var<storage, read_write> sorted: array<vec2<u32>>;

fn sort_entry(rank: u32) -> vec2<u32> {
    return vec2(leaves[rank], rank);
}
