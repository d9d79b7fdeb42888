// grad_volume.wgsl: writes whole planes of one level's gradient: a window's cells, and zeros around them.
#import correlation/lookup/position, element/*/store

struct Params {
    radius: u32,
    level: u32,
    levels: u32,
    plane_width: u32,
    plane_height: u32,
    image_pixels: u32,
    // The first pixel's place among those of `coords`, `windows` and `output`.
    in_coords: u32,
    in_windows: u32,
    in_output: u32,
    pixels: u32,
}

// The cells of one plane that an invocation writes.
const ROUNDS = 8u;

var<storage, read> coords: array<u32>;
var<storage, read> windows: array<f32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let cells = params.plane_width * params.plane_height;
    let team = ceil_div(cells, ROUNDS);
    let pixel = global_index(at) / team;
    if pixel >= params.pixels {
        return;
    }
    let local = params.in_coords + pixel;
    let x_at = local + local / params.image_pixels * params.image_pixels;
    let corner = corner_of(at_level(position_of(vec2(coords[x_at], coords[x_at + params.image_pixels])), params.level));
    let window = ((params.in_windows + pixel) * params.levels + params.level) * span() * span();
    for (var cell = global_index(at) % team; cell < cells; cell += team) {
        let offset = vec2(cell % params.plane_width, cell / params.plane_width) - bitcast<vec2<u32>>(corner);
        var value = 0.0;
        if all(offset < vec2(span())) {
            value = windows[window + offset.y * span() + offset.x];
        }
        store((params.in_output + pixel) * cells + cell, value);
    }
}
