// group.wgsl: the entries that sort_tiles.wgsl sorts. A point's key is the first point of its cell, so cells come
// in order of first appearance, each with its points in order. Dropped points come last.
#import primitives/sort_tiles, sparse/indice_pairs/links, sparse/indice_pairs/sites

fn sort_entry(point: u32) -> vec2<u32> {
    let cell = site_of(point);
    if !is_in_grid(cell) {
        return vec2(NONE, point);
    }
    return vec2(find_row(cell), point);
}
