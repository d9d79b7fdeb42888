// rank.wgsl: the entries that sort_tiles.wgsl sorts to rank a level's anchors in each image.
#import boxes/propose/level, primitives/sort_tiles

fn sort_entry(index: u32) -> vec2<u32> {
    let anchor = index % params.stride;
    if anchor >= params.cells * params.anchors_in_cell {
        return vec2(NONE);
    }
    return vec2(rank_key(score_of(index / params.stride, anchor)), anchor);
}
