// sort_pairs.wgsl: the entries that sort_tiles.wgsl sorts to order pairs by their second row, which becomes the first.
#import points/box_members/members, primitives/sort_tiles

var<storage, read> pairs: array<vec2<u32>>;

fn sort_entry(index: u32) -> vec2<u32> {
    return select(vec2(NONE), pairs[index].yx, index < reported(params.count_slot));
}
