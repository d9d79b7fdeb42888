// grad_first.wgsl: adds a slab's share to the packed gradient of fmap1.
//
// An invocation takes four channels of one pixel, and walks that pixel's windows. No two edges of a slab have the
// same frame, so each sum has one writer.
#import correlation/lookup/position, correlation/lookup/slab, correlation/maps/levels

var<storage, read> windows: array<f32>;
var<storage, read> second: array<vec4<f32>>;
var<storage, read_write> grad_first: array<vec4<f32>>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let pixel = global_index(at) / params.depth;
    let quad = global_index(at) % params.depth;
    if pixel >= params.pixels {
        return;
    }
    let edge = edge_of(pixel);
    let position = position_at(pixel);
    var plane = edge.second * params.cells;
    var sum = vec4(0.0);
    for (var level = 0u; level < params.levels; level++) {
        let corner = corner_of(at_level(position, level));
        let start = max(corner, vec2(0));
        let size = vec2<u32>(max(min(corner + i32(span()), vec2<i32>(plane_size(level))) - start, vec2(0)));
        let skipped = vec2<u32>(start - corner);
        for (var row = 0u; row < size.y; row++) {
            let weights = window_start(pixel, level) + (skipped.y + row) * span() + skipped.x;
            let cells = (plane + (u32(start.y) + row) * plane_size(level).x + u32(start.x)) * params.depth + quad;
            for (var column = 0u; column < size.x; column++) {
                sum += windows[weights + column] * second[cells + column * params.depth];
            }
        }
        plane += plane_cells(level);
    }
    grad_first[(edge.first * params.image_pixels + image_and_pixel(pixel).y) * params.depth + quad] += sum;
}
