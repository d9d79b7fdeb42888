// slab.wgsl: what the kernels that work on a slab share. A slab is one band of pixels of each of some edges.
//
// Its `windows` are f32 [edges * band, levels, span, span]: a value for each cell that a window touches, row by row.
// The values of cells off the plane are never used.
#import correlation/lookup/position

struct Params {
    // The slab's rows of `edges`, its band, and the product of their lengths.
    first_edge: u32,
    first_pixel: u32,
    band: u32,
    pixels: u32,
    image_width: u32,
    image_pixels: u32,
    // The edge that comes first in `coords`.
    first_coords: u32,
    radius: u32,
    levels: u32,
    // The output's channels, and the planes (edge * channels + channel) that its bound part holds.
    channels: u32,
    first_output: u32,
    outputs: u32,
    // The size of level 0, and the cells of all levels.
    plane_width: u32,
    plane_height: u32,
    cells: u32,
    // The channels of the maps, or the quads of them that are packed.
    depth: u32,
    scale: f32,
    // Each kernel says what it takes from here on.
    first_level: u32,
    end_level: u32,
    first: u32,
    count: u32,
}

// An edge's place in the batch, and those of its frames in the bound buffers.
struct Edge {
    index: u32,
    first: u32,
    second: u32,
    pooled: u32,
}

var<storage, read> edges: array<Edge>;
var<storage, read> coords: array<u32>;

fn edge_of(pixel: u32) -> Edge {
    return edges[params.first_edge + pixel / params.band];
}

fn image_and_pixel(pixel: u32) -> vec2<u32> {
    return vec2(edge_of(pixel).index, params.first_pixel + pixel % params.band);
}

fn position_at(pixel: u32) -> vec2<f32> {
    let place = image_and_pixel(pixel);
    let at = (place.x - params.first_coords) * 2u * params.image_pixels + place.y;
    return position_of(vec2(coords[at], coords[at + params.image_pixels]));
}

fn window_start(pixel: u32, level: u32) -> u32 {
    return (pixel * params.levels + level) * span() * span();
}
