// by_group.wgsl: the entries that sort_tiles.wgsl sorts to line up the groups. Unused room ends up last.
#import boxes/soft_nms/job, primitives/sort_tiles

var<storage, read> groups: array<u32>;

fn sort_entry(row: u32) -> vec2<u32> {
    if !is_live(row) || params.has_groups == 0u {
        return vec2(NONE, row);
    }
    return vec2(groups[row], row);
}
