// blend_windows.wgsl: the client of blend.wgsl that reads a slab's windows.
#import correlation/lookup/blend, correlation/lookup/position, correlation/lookup/slab, correlation/maps/levels

var<storage, read> windows: array<f32>;

// The last tile of a wide window may reach past it. What it loads there is never stored.
fn load(level: u32, index: u32) -> f32 {
    return windows[min(index, window_start(params.pixels, 0u) - 1u)];
}

fn load_column(level: u32, source: Column) -> Cells {
    return cells_in(0u, source);
}

fn column_of(level: u32, pixel: u32, offset: vec2<u32>) -> Column {
    let centre = at_level(position_at(pixel), level);
    let top = window_start(pixel, level) + offset.y * span() + offset.x;
    return Column(centre, bitcast<vec2<u32>>(corner_of(centre)) + offset, plane_size(level), top, span());
}
