// tiles.wgsl: a slab's pixels in tiles of 8 by 4, whose windows mostly touch the same cells.
#import common/raw_floats, correlation/lookup/position, correlation/lookup/slab

const SEATS = 32u;

var<storage, read_write> windows: array<f32>;
var<storage, read> fmap1: array<u32>;

struct Seat {
    // The whole part of the position. A seat outside the band is far from every plane.
    cell: vec2<i32>,
    // Its pixel in the slab.
    pixel: u32,
    // Its channel 0 in `fmap1`.
    features: u32,
}

var<workgroup> seats: array<Seat, SEATS>;

fn first_row() -> u32 {
    return params.first_pixel / params.image_width;
}

fn tiles_per_edge() -> u32 {
    let rows = ceil_div(params.first_pixel + params.band, params.image_width) - first_row();
    return ceil_div(params.image_width, 8u) * ceil_div(rows, 4u);
}

fn seat_of(tile: u32, seat: u32) -> Seat {
    const FAR = 1073741824.0;
    let across = ceil_div(params.image_width, 8u);
    let local = tile % tiles_per_edge();
    let x = local % across * 8u + seat % 8u;
    let in_band = (first_row() + local / across * 4u + seat / 8u) * params.image_width + x - params.first_pixel;
    let is_taken = x < params.image_width && in_band < params.band;
    let pixel = tile / tiles_per_edge() * params.band + min(in_band, params.band - 1u);
    let position = select(vec2(FAR), clamp(position_at(pixel), vec2(-FAR), vec2(FAR)), is_taken);
    let features = edge_of(pixel).first * params.depth * params.image_pixels + image_and_pixel(pixel).y;
    return Seat(vec2<i32>(floor(position)), pixel, features);
}

fn seat_corner(seat: Seat, level: u32) -> vec2<i32> {
    return (seat.cell >> vec2(level)) - i32(params.radius);
}

// Four channels from `channel` on. Past the last channel, it repeats.
fn channel_steps(channel: u32, stride: u32) -> vec4<u32> {
    return min(channel + vec4(0u, 1u, 2u, 3u), vec4(params.depth - 1u)) * stride;
}

fn first_at(index: u32) -> f32 {
    return float_in(fmap1[word_at(index, HALF)], index, HALF);
}

// Four channels of a pixel, and zeros past the last.
fn first_quad(features: u32, channel: u32) -> vec4<f32> {
    let at = features + channel_steps(channel, params.image_pixels);
    let quad = vec4(first_at(at.x), first_at(at.y), first_at(at.z), first_at(at.w));
    return select(vec4(0.0), quad, channel + vec4(0u, 1u, 2u, 3u) < vec4(params.depth));
}

// Stores a cell's dot product with a seat's pixel, if that pixel's window touches the cell.
fn put(seat: Seat, level: u32, cell: vec2<i32>, sum: f32) {
    let offset = bitcast<vec2<u32>>(cell - seat_corner(seat, level));
    if max(offset.x, offset.y) < span() {
        windows[window_start(seat.pixel, level) + offset.y * span() + offset.x] = sum * params.scale;
    }
}
