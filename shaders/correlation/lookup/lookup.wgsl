// lookup.wgsl: the client of blend.wgsl that reads windows from up to four levels of volumes.
#import correlation/lookup/blend, correlation/lookup/position, element/*/load

struct Params {
    // For each bound level: the size of a plane, and the pixel whose plane comes first in the binding.
    heights: vec4<u32>,
    widths: vec4<u32>,
    first_planes: vec4<u32>,
    first_level: u32,
    levels: u32,
    radius: u32,
    image_pixels: u32,
    channels: u32,
    // Pixels are counted through the whole batch.
    first_pixel: u32,
    pixels: u32,
    first_coords: u32,
    // The planes (image * channels + channel) that the bound part of the output holds.
    first_output: u32,
    outputs: u32,
}

var<storage, read> coords: array<u32>;
var<storage, read> volume0: array<Word>;
var<storage, read> volume1: array<Word>;
var<storage, read> volume2: array<Word>;
var<storage, read> volume3: array<Word>;

fn load(level: u32, index: u32) -> f32 {
    switch level {
        case 0u: { return widen(volume0[word_of(index)], index); }
        case 1u: { return widen(volume1[word_of(index)], index); }
        case 2u: { return widen(volume2[word_of(index)], index); }
        default: { return widen(volume3[word_of(index)], index); }
    }
}

fn load_column(level: u32, source: Column) -> Cells {
    switch level {
        case 0u: { return cells_in(0u, source); }
        case 1u: { return cells_in(1u, source); }
        case 2u: { return cells_in(2u, source); }
        default: { return cells_in(3u, source); }
    }
}

fn image_and_pixel(pixel: u32) -> vec2<u32> {
    let in_batch = params.first_pixel + pixel;
    return vec2(in_batch / params.image_pixels, in_batch % params.image_pixels);
}

fn column_of(level: u32, pixel: u32, offset: vec2<u32>) -> Column {
    let local = params.first_pixel + pixel - params.first_coords;
    let at = local + local / params.image_pixels * params.image_pixels;
    let centre = at_level(position_of(vec2(coords[at], coords[at + params.image_pixels])), params.first_level + level);
    let cell = bitcast<vec2<u32>>(corner_of(centre)) + offset;
    let size = vec2(params.widths[level], params.heights[level]);
    let plane = params.first_pixel + pixel - params.first_planes[level];
    return Column(centre, cell, size, (plane * size.y + cell.y) * size.x + cell.x, size.x);
}
