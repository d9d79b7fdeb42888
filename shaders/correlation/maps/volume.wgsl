// volume.wgsl: one level of the volume, as a matrix product for each edge: pixels by cells, summed over channels.
//
// A workgroup makes a block of 128 by 128, and an invocation 8 by 8 of it in registers. Channels pass through
// workgroup memory STEP at a time, and the next are loaded meanwhile. A vec4 holds rows or columns that are 32
// apart, so that loads and stores coalesce whatever the alignment of the maps.
#import common/raw_floats, correlation/maps/levels, element/*/store

struct Params {
    // The rows of `edges`, and the band of each one's pixels.
    first_edge: u32,
    edges: u32,
    first_pixel: u32,
    band: u32,
    image_pixels: u32,
    // The first plane's place in `output`.
    first_plane: u32,
    plane_width: u32,
    plane_height: u32,
    cells: u32,
    depth: u32,
    level: u32,
    scale: f32,
}

const BLOCK = 128u;
const STEP = 8u;
const APART = vec4(0u, 32u, 64u, 96u);

// Whether `second` holds f16: pooled levels never do.
override HALF_SECOND: bool;
// Keeps the compiler from unrolling the steps, which would make it spill the sums.
override FEW_REGISTERS: bool;

// As `Edge` in slab.wgsl.
var<storage, read> edges: array<vec4<u32>>;
var<storage, read> fmap1: array<u32>;
var<storage, read> second: array<u32>;

var<workgroup> staged_pixels: array<vec4<f32>, THREADS>;
var<workgroup> staged_cells: array<vec4<f32>, THREADS>;

fn first_at(index: u32) -> f32 {
    return float_in(fmap1[word_at(index, HALF)], index, HALF);
}

fn second_at(index: u32) -> f32 {
    return float_in(second[word_at(index, HALF_SECOND)], index, HALF_SECOND);
}

// One channel of four pixels and of four cells. Past the last channel the pixels are zeros.
fn load(pixels: vec4<u32>, cells: vec4<u32>, channel: u32) -> mat2x4<f32> {
    let a = pixels + min(channel, params.depth - 1u) * params.image_pixels;
    let b = cells + min(channel, params.depth - 1u) * channel_stride(params.level);
    return mat2x4(
        select(vec4(0.0), vec4(first_at(a.x), first_at(a.y), first_at(a.z), first_at(a.w)), channel < params.depth),
        vec4(second_at(b.x), second_at(b.y), second_at(b.z), second_at(b.w)),
    );
}

fn outer(pixels: vec4<f32>, cells: vec4<f32>) -> mat4x4<f32> {
    return mat4x4(cells * pixels.x, cells * pixels.y, cells * pixels.z, cells * pixels.w);
}

fn put_row(edge: u32, pixel: u32, cell: u32, sums: vec4<f32>) {
    let cells = plane_cells(params.level);
    let at = (params.first_plane + edge * params.band + pixel) * cells + cell + APART;
    let room = select(0u, cells, pixel < params.band);
    let values = sums * params.scale;
    if cell + APART.x < room { store(at.x, values.x); }
    if cell + APART.y < room { store(at.y, values.y); }
    if cell + APART.z < room { store(at.z, values.z); }
    if cell + APART.w < room { store(at.w, values.w); }
}

fn put_block(edge: u32, pixel: u32, cell: u32, sums: mat4x4<f32>) {
    put_row(edge, pixel + APART.x, cell, sums[0]);
    put_row(edge, pixel + APART.y, cell, sums[1]);
    put_row(edge, pixel + APART.z, cell, sums[2]);
    put_row(edge, pixel + APART.w, cell, sums[3]);
}

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let index = index_of(workgroup);
    let across = ceil_div(plane_cells(params.level), BLOCK);
    let down = ceil_div(params.band, BLOCK);
    let edge = index / across / down;
    if edge >= params.edges {
        return;
    }
    let first_pixel = index / across % down * BLOCK;
    let first_cell = index % across * BLOCK;
    let frames = edges[params.first_edge + edge];
    // Past the end, the last pixel or cell is loaded again and never stored.
    let pixels = frames.y * params.depth * params.image_pixels + params.first_pixel
        + min(first_pixel + thread % 32u + APART, vec4(params.band - 1u));
    let cells = plane_start(select(frames.w, frames.z, params.level == 0u), params.level)
        + min(first_cell + thread % 32u + APART, vec4(plane_cells(params.level) - 1u));

    let row = thread / 16u;
    let column = thread % 16u;
    var sums = array<mat4x4<f32>, 4>();
    var ahead = load(pixels, cells, thread / 32u);
    for (var channel = 0u; channel < params.depth; channel += STEP) {
        staged_pixels[thread] = ahead[0];
        staged_cells[thread] = ahead[1];
        workgroupBarrier();
        ahead = load(pixels, cells, channel + STEP + thread / 32u);
        let steps = select(STEP, min(STEP, params.depth - channel), FEW_REGISTERS);
        for (var step = 0u; step < steps; step++) {
            let upper = staged_pixels[step * 32u + row];
            let lower = staged_pixels[step * 32u + row + 16u];
            let left = staged_cells[step * 32u + column];
            let right = staged_cells[step * 32u + column + 16u];
            sums[0] += outer(upper, left);
            sums[1] += outer(upper, right);
            sums[2] += outer(lower, left);
            sums[3] += outer(lower, right);
        }
        workgroupBarrier();
    }
    put_block(edge, first_pixel + row, first_cell + column, sums[0]);
    put_block(edge, first_pixel + row, first_cell + column + 16u, sums[1]);
    put_block(edge, first_pixel + row + 16u, first_cell + column, sums[2]);
    put_block(edge, first_pixel + row + 16u, first_cell + column + 16u, sums[3]);
}
