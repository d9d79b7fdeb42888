// dense.wgsl: multiplies a tile's 32 pixels with every cell of its boxes, and keeps what the windows touch.
//
// The boxes from `first_level` to `end_level` make one list of cells, which `count` workgroups share in chunks.
// An invocation keeps the sums of all 32 pixels for one cell in registers. It reads the cell's channels straight
// from the map, a step ahead of their use; the pixels' channels pass through workgroup memory.

const CHUNK = 128u;
// The quads of channels that are staged at once.
const STAGE = 8u;

// Whether `second` holds f16: pooled levels never do.
override HALF_SECOND: bool;

@group(0) @binding(6) var<storage, read> second: array<u32>;
@group(0) @binding(7) var<storage, read> boxes: array<vec4<u32>>;

var<workgroup> staged: array<vec4<f32>, STAGE * SEATS>;

struct Cell {
    at: vec2<i32>,
    level: u32,
    // Its channel 0 in `second`.
    features: u32,
}

// Past the end of the list, it is one that is safe to load.
fn cell_of(tile: u32, frame: u32, item: u32) -> Cell {
    var rest = item;
    var start = plane_start(frame, params.first_level);
    for (var level = params.first_level; level < params.end_level; level++) {
        let found = boxes[tile * params.levels + level];
        if rest < found.z * found.w {
            let at = found.xy + vec2(rest % found.z, rest / found.z);
            return Cell(vec2<i32>(at), level, start + at.y * plane_size(level).x + at.x);
        }
        rest -= found.z * found.w;
        start += plane_cells(level);
    }
    return Cell();
}

fn second_at(index: u32) -> f32 {
    return float_in(second[word_at(index, HALF_SECOND)], index, HALF_SECOND);
}

fn cell_quad(cell: Cell, channel: u32) -> vec4<f32> {
    let at = cell.features + channel_steps(channel, channel_stride(params.first_level));
    return vec4(second_at(at.x), second_at(at.y), second_at(at.z), second_at(at.w));
}

// Adds four channels to the sums of four pixels.
fn add_four(sums: vec4<f32>, at: u32, quad: vec4<f32>) -> vec4<f32> {
    let pixels = transpose(mat4x4(staged[at], staged[at + 1u], staged[at + 2u], staged[at + 3u]));
    return sums + pixels[0] * quad.x + pixels[1] * quad.y + pixels[2] * quad.z + pixels[3] * quad.w;
}

// Written out, as sums stay in registers only if every index is a constant.
fn add_sixteen(sums: mat4x4<f32>, at: u32, quad: vec4<f32>) -> mat4x4<f32> {
    return mat4x4(
        add_four(sums[0], at, quad),
        add_four(sums[1], at + 4u, quad),
        add_four(sums[2], at + 8u, quad),
        add_four(sums[3], at + 12u, quad),
    );
}

fn put_four(seat: u32, cell: Cell, sums: vec4<f32>) {
    put(seats[seat], cell.level, cell.at, sums.x);
    put(seats[seat + 1u], cell.level, cell.at, sums.y);
    put(seats[seat + 2u], cell.level, cell.at, sums.z);
    put(seats[seat + 3u], cell.level, cell.at, sums.w);
}

fn put_sixteen(seat: u32, cell: Cell, sums: mat4x4<f32>) {
    put_four(seat, cell, sums[0]);
    put_four(seat + 4u, cell, sums[1]);
    put_four(seat + 8u, cell, sums[2]);
    put_four(seat + 12u, cell, sums[3]);
}

// An invocation without a cell only helps to stage.
fn multiply(thread: u32, cell: Cell, has_cell: bool) {
    let own_pixel = seats[thread % SEATS].features;
    var upper = mat4x4<f32>();
    var lower = mat4x4<f32>();
    var ahead = cell_quad(cell, 0u);
    for (var channel = 0u; channel < params.depth; channel += 4u * STAGE) {
        for (var round = 0u; round < STAGE * SEATS / CHUNK; round++) {
            let at = round * CHUNK + thread;
            staged[at] = first_quad(own_pixel, channel + at / SEATS * 4u);
        }
        workgroupBarrier();
        let quads = select(0u, min(STAGE, ceil_div(params.depth - channel, 4u)), has_cell);
        for (var quad = 0u; quad < quads; quad++) {
            let now = ahead;
            ahead = cell_quad(cell, channel + 4u * quad + 4u);
            upper = add_sixteen(upper, quad * SEATS, now);
            lower = add_sixteen(lower, quad * SEATS + 16u, now);
        }
        workgroupBarrier();
    }
    if has_cell {
        put_sixteen(0u, cell, upper);
        put_sixteen(16u, cell, lower);
    }
}

@compute @workgroup_size(CHUNK)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) workgroups: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let index = workgroup_index(workgroup, workgroups);
    let tile = index / params.count;
    if tile >= params.pixels / params.band * tiles_per_edge() {
        return;
    }
    var total = 0u;
    for (var level = params.first_level; level < params.end_level; level++) {
        let found = boxes[tile * params.levels + level];
        total += found.z * found.w;
    }
    let first_chunk = index % params.count * CHUNK;
    if first_chunk >= total {
        return;
    }
    if thread < SEATS {
        seats[thread] = seat_of(tile, thread);
    }
    workgroupBarrier();
    let edge = edges[params.first_edge + tile / tiles_per_edge()];
    let frame = select(edge.pooled, edge.second, params.first_level == 0u);
    for (var chunk = first_chunk; chunk < total; chunk += params.count * CHUNK) {
        multiply(thread, cell_of(tile, frame, chunk + thread), chunk + thread < total);
    }
}
