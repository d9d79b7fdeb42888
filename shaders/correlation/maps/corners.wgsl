// corners.wgsl: numbers the places where a window that touches its plane can start, by edge, level, row and column.
//
// With the windows sorted by these keys, those that touch a cell are one run of entries for each row of a window.
#import correlation/lookup/position, correlation/lookup/slab, correlation/maps/levels

// A corner can lie up to span - 1 cells before the plane, and is counted from there.
fn corner_grid(level: u32) -> vec2<u32> {
    return plane_size(level) + span() - 1u;
}

fn first_key(edge: u32, level: u32) -> u32 {
    var key = 0u;
    for (var other = 0u; other < params.levels; other++) {
        key += corner_grid(other).x * corner_grid(other).y * (edge + u32(other < level));
    }
    return key;
}
