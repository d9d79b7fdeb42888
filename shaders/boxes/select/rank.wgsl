// rank.wgsl: the entries that sort_tiles.wgsl sorts to rank each image's candidates.
#import boxes/select/job, primitives/sort_tiles

fn sort_entry(index: u32) -> vec2<u32> {
    if index % params.stride >= params.candidates {
        return vec2(NONE);
    }
    let candidate = index / params.stride * params.candidates + index % params.stride;
    return vec2(candidates[candidate].key, candidate);
}
