// unpack.wgsl: turns packed gradients of all levels into the gradient of the maps.
//
// A cell gets its own gradient, a quarter of that of the level-1 cell above it, and so on.
#import correlation/maps/frames, correlation/maps/levels, element/*/store

var<storage, read> packed: array<vec4<f32>>;

fn put(share: Share, channel: u32, value: f32) {
    if channel < params.depth {
        store(((params.first_map + share.frame) * params.depth + channel) * plane_cells(0u) + share.cell, value);
    }
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let share = share_of(global_index(at), plane_cells(0u));
    if share.frame >= params.frames || share.cell >= plane_cells(0u) || share.quad >= params.quads {
        return;
    }
    var cell = vec2(share.cell % params.plane_width, share.cell / params.plane_width);
    var start = (params.first_packed + share.frame) * params.cells;
    var weight = params.scale;
    var sum = vec4(0.0);
    // Pooling drops an odd last row or column.
    for (var level = 0u; level < params.level && all(cell < plane_size(level)); level++) {
        sum += weight * packed[(start + cell.y * plane_size(level).x + cell.x) * params.quads + share.quad];
        start += plane_cells(level);
        cell /= 2u;
        weight *= 0.25;
    }
    let first = params.first_channel + 4u * share.quad;
    put(share, first, sum.x);
    put(share, first + 1u, sum.y);
    put(share, first + 2u, sum.z);
    put(share, first + 3u, sum.w);
}
