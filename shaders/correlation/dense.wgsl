// dense.wgsl: multiplies a tile's 32 pixels with every cell of its boxes, and keeps what the windows touch.
//
// The boxes from `first_level` to `end_level` make one list of cells, which `count` workgroups share in chunks.
// An invocation keeps the sums of all 32 pixels for two cells in registers. It reads the cells' channels straight
// from the map, a step ahead of their use; the pixels' channels pass through workgroup memory.

override LANES: u32 = 64u;
override CELLS: u32 = 2u;
// The quads of channels that are staged at once.
override STAGE: u32 = 8u;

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

// Four channels, or the sums of four pixels, for each of an invocation's cells.
alias Pair = mat4x4<f32>;

// Past the end of the list, a cell is one that no window touches.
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

fn second_quad(at: vec4<u32>) -> vec4<f32> {
    return vec4(second_at(at.x), second_at(at.y), second_at(at.z), second_at(at.w));
}

fn second_pair(features: vec4<u32>, channel: u32) -> Pair {
    let steps = channel_steps(channel, channel_stride(params.first_level));
    return Pair(second_quad(features.x + steps), second_quad(features.y + steps), second_quad(features.z + steps), second_quad(features.w + steps));
}

fn add_quad(sum: vec4<f32>, pixels: mat4x4<f32>, cell: vec4<f32>) -> vec4<f32> {
    return sum + pixels[0] * cell.x + pixels[1] * cell.y + pixels[2] * cell.z + pixels[3] * cell.w;
}

fn add(sums: Pair, at: u32, cells: Pair) -> Pair {
    let pixels = transpose(mat4x4(staged[at], staged[at + 1u], staged[at + 2u], staged[at + 3u]));
    return Pair(add_quad(sums[0], pixels, cells[0]), add_quad(sums[1], pixels, cells[1]), add_quad(sums[2], pixels, cells[2]), add_quad(sums[3], pixels, cells[3]));
}

fn put_pair(seat: u32, cells: array<Cell, 4>, sums: vec4<f32>) {
    let taken = seats[seat];
    put(taken, cells[0].level, cells[0].at, sums.x);
    if CELLS > 1u { put(taken, cells[1].level, cells[1].at, sums.y); }
    if CELLS > 2u { put(taken, cells[2].level, cells[2].at, sums.z); }
    if CELLS > 3u { put(taken, cells[3].level, cells[3].at, sums.w); }
}

fn put_four(seat: u32, cells: array<Cell, 4>, sums: Pair) {
    let by_seat = transpose(sums);
    put_pair(seat, cells, by_seat[0]);
    put_pair(seat + 1u, cells, by_seat[1]);
    put_pair(seat + 2u, cells, by_seat[2]);
    put_pair(seat + 3u, cells, by_seat[3]);
}

fn multiply_chunk(thread: u32, cells: array<Cell, 4>, has_cells: bool) {
    let features = vec4(cells[0].features, cells[1].features, cells[2].features, cells[3].features);
    let own_pixel = seats[thread % SEATS].features;
    var sums = array<Pair, 8>();
    var ahead = second_pair(features, 0u);
    for (var channel = 0u; channel < params.depth; channel += 4u * STAGE) {
        for (var round = 0u; round < STAGE * SEATS / LANES; round++) {
            let at = round * LANES + thread;
            staged[at] = first_quad(own_pixel, channel + at / SEATS * 4u);
        }
        workgroupBarrier();
        let quads = select(0u, min(STAGE, ceil_div(params.depth - channel, 4u)), has_cells);
        for (var quad = 0u; quad < quads; quad++) {
            let now = ahead;
            ahead = second_pair(features, channel + 4u * quad + 4u);
            // Written out, as an array stays in registers only if every index is a constant.
            let at = quad * SEATS;
            sums[0] = add(sums[0], at, now);
            sums[1] = add(sums[1], at + 4u, now);
            sums[2] = add(sums[2], at + 8u, now);
            sums[3] = add(sums[3], at + 12u, now);
            sums[4] = add(sums[4], at + 16u, now);
            sums[5] = add(sums[5], at + 20u, now);
            sums[6] = add(sums[6], at + 24u, now);
            sums[7] = add(sums[7], at + 28u, now);
        }
        workgroupBarrier();
    }
    if has_cells {
        put_four(0u, cells, sums[0]);
        put_four(4u, cells, sums[1]);
        put_four(8u, cells, sums[2]);
        put_four(12u, cells, sums[3]);
        put_four(16u, cells, sums[4]);
        put_four(20u, cells, sums[5]);
        put_four(24u, cells, sums[6]);
        put_four(28u, cells, sums[7]);
    }
}

@compute @workgroup_size(LANES)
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
    let first_chunk = index % params.count * CELLS * LANES;
    if first_chunk >= total {
        return;
    }
    if thread < SEATS {
        seats[thread] = seat_of(tile, thread);
    }
    workgroupBarrier();
    let edge = edges[params.first_edge + tile / tiles_per_edge()];
    let frame = select(edge.pooled, edge.second, params.first_level == 0u);
    for (var chunk = first_chunk; chunk < total; chunk += params.count * CELLS * LANES) {
        // Each 32 invocations take consecutive cells, so that at the end of the list they can all rest.
        let item = chunk + thread / 32u * 32u * CELLS + thread % 32u;
        let cells = array(cell_of(tile, frame, item), cell_of(tile, frame, item + 32u), cell_of(tile, frame, item + 64u), cell_of(tile, frame, item + 96u));
        multiply_chunk(thread, cells, item < total);
    }
}
