// dense.wgsl: multiplies a tile's 32 pixels with every cell of its boxes, and keeps what the windows touch.
//
// The boxes from `first_level` to `end_level` make one list of cells, which `count` workgroups share in chunks.
// An invocation keeps the sums of all 32 pixels for two cells in registers. It reads the cells' channels straight
// from the map, a step ahead of their use; the pixels' channels pass through workgroup memory.
#import common/raw_floats, correlation/lookup/slab, correlation/maps/levels, correlation/maps/tiles

const LANES = 128u;
const CHUNK = 2u * LANES;
// The quads of channels that are staged at once.
const STAGE = 8u;

// Whether `second` holds f16: pooled levels never do.
override HALF_SECOND: bool;

var<storage, read> second: array<u32>;
var<storage, read> boxes: array<vec4<u32>>;

var<workgroup> staged: array<vec4<f32>, STAGE * SEATS>;

struct Cell {
    at: vec2<i32>,
    level: u32,
    // Its channel 0 in `second`.
    features: u32,
}

// Four channels, or the sums of four pixels, for each of an invocation's cells.
alias Pair = mat2x4<f32>;

// Past the end of the list, it is a cell that is safe to load and that no window touches.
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
    return Cell(vec2(0x20000000), 16u, 0u);
}

fn second_at(index: u32) -> f32 {
    return float_in(second[word_at(index, HALF_SECOND)], index, HALF_SECOND);
}

fn cell_quad(cell: Cell, channel: u32) -> vec4<f32> {
    let at = cell.features + channel_steps(channel, channel_stride(params.first_level));
    return vec4(second_at(at.x), second_at(at.y), second_at(at.z), second_at(at.w));
}

fn add_quad(sums: vec4<f32>, pixels: mat4x4<f32>, quad: vec4<f32>) -> vec4<f32> {
    return sums + pixels[0] * quad.x + pixels[1] * quad.y + pixels[2] * quad.z + pixels[3] * quad.w;
}

// Adds four channels to the sums of the four pixels staged from `at` on.
fn add(sums: Pair, at: u32, quads: Pair) -> Pair {
    let pixels = transpose(mat4x4(staged[at], staged[at + 1u], staged[at + 2u], staged[at + 3u]));
    return Pair(add_quad(sums[0], pixels, quads[0]), add_quad(sums[1], pixels, quads[1]));
}

fn put_pair(seat: Seat, cells: array<Cell, 2>, sums: vec2<f32>) {
    put(seat, cells[0].level, cells[0].at, sums.x);
    put(seat, cells[1].level, cells[1].at, sums.y);
}

fn put_four(seat: u32, cells: array<Cell, 2>, sums: Pair) {
    let by_seat = transpose(sums);
    put_pair(seats[seat], cells, by_seat[0]);
    put_pair(seats[seat + 1u], cells, by_seat[1]);
    put_pair(seats[seat + 2u], cells, by_seat[2]);
    put_pair(seats[seat + 3u], cells, by_seat[3]);
}

// An invocation without cells only helps to stage.
fn multiply(thread: u32, cells: array<Cell, 2>, has_cells: bool) {
    let own_pixel = seats[thread % SEATS].features;
    // It stays in registers only if every index is a constant, so the loops over it are written out.
    var sums = array<Pair, 8>();
    var ahead = Pair(cell_quad(cells[0], 0u), cell_quad(cells[1], 0u));
    for (var channel = 0u; channel < params.depth; channel += 4u * STAGE) {
        for (var round = 0u; round < STAGE * SEATS / LANES; round++) {
            let at = round * LANES + thread;
            staged[at] = first_quad(own_pixel, channel + at / SEATS * 4u);
        }
        workgroupBarrier();
        let quads = select(0u, min(STAGE, ceil_div(params.depth - channel, 4u)), has_cells);
        for (var quad = 0u; quad < quads; quad++) {
            let now = ahead;
            let next = channel + 4u * quad + 4u;
            ahead = Pair(cell_quad(cells[0], next), cell_quad(cells[1], next));
            sums[0] = add(sums[0], quad * SEATS, now);
            sums[1] = add(sums[1], quad * SEATS + 4u, now);
            sums[2] = add(sums[2], quad * SEATS + 8u, now);
            sums[3] = add(sums[3], quad * SEATS + 12u, now);
            sums[4] = add(sums[4], quad * SEATS + 16u, now);
            sums[5] = add(sums[5], quad * SEATS + 20u, now);
            sums[6] = add(sums[6], quad * SEATS + 24u, now);
            sums[7] = add(sums[7], quad * SEATS + 28u, now);
        }
        workgroupBarrier();
    }
    if has_cells {
        // The sums move up in place of an index. Written out, this many branches take SwiftShader minutes to compile.
        for (var seat = 0u; seat < SEATS; seat += 8u) {
            put_four(seat, cells, sums[0]);
            put_four(seat + 4u, cells, sums[1]);
            sums = array(sums[2], sums[3], sums[4], sums[5], sums[6], sums[7], sums[6], sums[7]);
        }
    }
}

@compute @workgroup_size(LANES)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let index = index_of(workgroup);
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
        // Each 32 invocations take consecutive cells, so that past the end of the list they can all rest.
        let item = chunk + thread / 32u * 64u + thread % 32u;
        multiply(thread, array(cell_of(tile, frame, item), cell_of(tile, frame, item + 32u)), item < total);
    }
}
