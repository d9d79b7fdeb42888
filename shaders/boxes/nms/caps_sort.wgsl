// caps_sort.wgsl: the entries that sort_tiles.wgsl sorts to line up the groups. Unused room ends up last.
#import boxes/nms/caps, primitives/sort_tiles

var<storage, read> groups: array<u32>;

fn sort_entry(index: u32) -> vec2<u32> {
    if !is_listed(index) || params.has_groups == 0u {
        return vec2(NONE, index);
    }
    return vec2(groups[listed_row(index)], index);
}
