// order.wgsl: the entries that sort_tiles.wgsl sorts to list the picks.
#import boxes/soft_nms/job, primitives/sort_tiles

var<storage, read> order: array<u32>;

fn sort_entry(row: u32) -> vec2<u32> {
    return vec2(select(NONE, order[row], is_live(row)), row);
}
