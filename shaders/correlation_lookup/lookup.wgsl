// lookup.wgsl: reads each pixel's window from up to four levels.
//
// A workgroup takes PIXELS pixels of one level, and a tile of SIDE by SIDE offsets: usually the whole window.
// A window shares one pair of fractions, so each of its (SIDE + 1)^2 cells is loaded once:
// 1. An invocation loads one column of one pixel's cells, and blends it vertically into workgroup memory.
// 2. With pixels now the fast index, so that stores coalesce, it blends two neighbouring columns.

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

const PIXELS = 16u;

override SIDE: u32;
// An odd stride spreads the pixels over the banks.
override PIXEL_STRIDE: u32 = (SIDE * (SIDE + 1u)) | 1u;

@group(0) @binding(2) var<storage, read_write> output: array<OutputWord>;
@group(0) @binding(3) var<storage, read> coords: array<u32>;
@group(0) @binding(4) var<storage, read> volume0: array<Word>;
@group(0) @binding(5) var<storage, read> volume1: array<Word>;
@group(0) @binding(6) var<storage, read> volume2: array<Word>;
@group(0) @binding(7) var<storage, read> volume3: array<Word>;

var<workgroup> columns: array<f32, PIXELS * PIXEL_STRIDE>;
var<workgroup> x_fractions: array<f32, PIXELS>;

fn load(level: u32, index: u32) -> f32 {
    switch level {
        case 0u: { return widen(volume0[word_of(index)], index); }
        case 1u: { return widen(volume1[word_of(index)], index); }
        case 2u: { return widen(volume2[word_of(index)], index); }
        default: { return widen(volume3[word_of(index)], index); }
    }
}

// A pixel's x and y at a level. Huge and non-finite ones move to where no window reaches a plane.
fn centre(pixel: u32, level: u32) -> vec2<f32> {
    let local = pixel - params.first_coords;
    let at = local + local / params.image_pixels * params.image_pixels;
    let bits = vec2(coords[at], coords[at + params.image_pixels]);
    const FAR = 16777216.0;
    if !is_finite(bits.x) || !is_finite(bits.y) {
        return vec2(FAR);
    }
    let scale = bitcast<f32>((127u - params.first_level - level) << 23u);
    return clamp(bitcast<vec2<f32>>(bits) * scale, vec2(-FAR), vec2(FAR));
}

fn blend_column(level: u32, pixel: u32, corner: vec2<u32>, seat: u32, column: u32) {
    let at = centre(pixel, level);
    let fractions = at - floor(at);
    // Cells before the plane wrap around to huge numbers.
    let cell = bitcast<vec2<u32>>(vec2<i32>(floor(at))) + corner + vec2(column, 0u) - params.radius;
    let width = params.widths[level];
    let rows = select(0u, params.heights[level], cell.x < width);
    let top = ((pixel - params.first_planes[level]) * params.heights[level] + cell.y) * width + cell.x;
    var cells: array<f32, 10>;
    for (var row = 0u; row <= SIDE; row++) {
        if cell.y + row < rows {
            cells[row] = load(level, top + row * width);
        }
    }
    for (var row = 0u; row < SIDE; row++) {
        columns[seat * PIXEL_STRIDE + row * (SIDE + 1u) + column] = cells[row] * (1.0 - fractions.y) + cells[row + 1u] * fractions.y;
    }
    if column == 0u {
        x_fractions[seat] = fractions.x;
    }
}

fn store_column(level: u32, pixel: u32, corner: vec2<u32>, seat: u32, column: u32) {
    let window = 2u * params.radius + 1u;
    let channel = ((params.first_level + level) * window + corner.x + column) * window + corner.y;
    let plane = pixel / params.image_pixels * params.channels + channel - params.first_output;
    let top = plane * params.image_pixels + pixel % params.image_pixels;
    let fraction = x_fractions[seat];
    for (var row = 0u; row < SIDE; row++) {
        let left = seat * PIXEL_STRIDE + row * (SIDE + 1u) + column;
        let value = columns[left] * (1.0 - fraction) + columns[left + 1u] * fraction;
        if (corner.y + row < window) & (plane + row < params.outputs) {
            store(top + row * params.image_pixels, value);
        }
    }
}

@compute @workgroup_size(PIXELS * (SIDE + 1u))
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) workgroups: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let window = 2u * params.radius + 1u;
    let tiles = ceil_div(window, SIDE);
    let index = workgroup_index(workgroup, workgroups);
    let level = index % params.levels;
    var block = index / params.levels;
    var corner = vec2(0u);
    if tiles > 1u {
        corner = vec2(block % tiles, block / tiles % tiles) * SIDE;
        block /= tiles * tiles;
    }
    let first = block * PIXELS;

    let loading_seat = thread / (SIDE + 1u);
    if first + loading_seat < params.pixels {
        blend_column(level, params.first_pixel + first + loading_seat, corner, loading_seat, thread % (SIDE + 1u));
    }
    workgroupBarrier();
    let seat = thread % PIXELS;
    let column = thread / PIXELS;
    if first + seat < params.pixels && column < SIDE && corner.x + column < window {
        store_column(level, params.first_pixel + first + seat, corner, seat, column);
    }
}
