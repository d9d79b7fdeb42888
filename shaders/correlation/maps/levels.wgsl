// levels.wgsl: the sizes of a map's levels.
//
// Level 0 is the map itself. A frame's other levels are pooled into f32 [depth, cells of level 1, of level 2, ...].

fn plane_size(level: u32) -> vec2<u32> {
    return vec2(params.plane_width, params.plane_height) >> vec2(level);
}

fn plane_cells(level: u32) -> u32 {
    return plane_size(level).x * plane_size(level).y;
}

// The cells of all finer levels.
fn level_start(level: u32) -> u32 {
    var start = 0u;
    for (var finer = 0u; finer < level; finer++) {
        start += plane_cells(finer);
    }
    return start;
}

// The step from one channel to the next, in the buffer that holds a level.
fn channel_stride(level: u32) -> u32 {
    return select(params.cells - plane_cells(0u), plane_cells(0u), level == 0u);
}

// Where channel 0 of a level starts in that buffer.
fn plane_start(frame: u32, level: u32) -> u32 {
    return frame * params.depth * channel_stride(level) + level_start(level) - min(level, 1u) * plane_cells(0u);
}
