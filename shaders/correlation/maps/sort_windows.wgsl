// sort_windows.wgsl: the client of the sort that orders a slab's `count` windows by corner. The value is the pixel.
#import correlation/lookup/position, correlation/lookup/slab, correlation/maps/corners, primitives/sort_tiles

fn sort_entry(index: u32) -> vec2<u32> {
    let level = index / params.pixels;
    let pixel = index % params.pixels;
    let corner = bitcast<vec2<u32>>(corner_of(at_level(position_at(pixel), level))) + span() - 1u;
    let key = first_key(pixel / params.band, level) + corner.y * corner_grid(level).x + corner.x;
    return vec2(select(NONE, key, all(corner < corner_grid(level))), pixel % params.band);
}
