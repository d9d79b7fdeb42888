// survey.wgsl: finds, for each tile and level, the box of cells that its windows touch, for dense.wgsl to fill in.
//
// Where the windows lie so far apart that the box would be mostly waste, it leaves the box empty and forms the dot
// products itself, one to an invocation. A workgroup takes a tile. `count` is the number of tiles.
#import common/raw_floats, correlation/lookup/position, correlation/lookup/slab, correlation/maps/levels
#import correlation/maps/tiles

// The largest box, in windows: about how much faster dense.wgsl forms a product.
const MAX_BOX_WINDOWS = 12u;
const MAX_BOX_SPARE = 128u;

var<storage, read> fmap2: array<u32>;
var<storage, read> pooled: array<f32>;
// x, y, width and height.
var<storage, read_write> boxes: array<vec4<u32>>;

var<workgroup> is_scattered: array<u32, 16>;

// The most cells of one window that lie on the plane.
fn reach(level: u32) -> vec2<u32> {
    return min(vec2(span()), plane_size(level));
}

fn box_of(level: u32) -> vec4<u32> {
    let size = vec2<i32>(plane_size(level));
    var low = size;
    var high = vec2(0);
    for (var seat = 0u; seat < SEATS; seat++) {
        let corner = seat_corner(seats[seat], level);
        let start = max(corner, vec2(0));
        let end = min(corner + i32(span()), size);
        if all(start < end) {
            low = min(low, start);
            high = max(high, end);
        }
    }
    return vec4<u32>(vec4(low, max(high - low, vec2(0))));
}

fn second_at(index: u32) -> f32 {
    return float_in(fmap2[word_at(index, HALF)], index, HALF);
}

fn second_quad(level: u32, start: u32, channel: u32) -> vec4<f32> {
    let at = start + channel_steps(channel, channel_stride(level));
    if level == 0u {
        return vec4(second_at(at.x), second_at(at.y), second_at(at.z), second_at(at.w));
    }
    return vec4(pooled[at.x], pooled[at.y], pooled[at.z], pooled[at.w]);
}

fn second_sixteen(level: u32, start: u32, channel: u32) -> mat4x4<f32> {
    return mat4x4(
        second_quad(level, start, channel),
        second_quad(level, start, channel + 4u),
        second_quad(level, start, channel + 8u),
        second_quad(level, start, channel + 12u),
    );
}

fn dot_product(features: u32, level: u32, start: u32) -> f32 {
    var sum = vec4(0.0);
    for (var channel = 0u; channel < params.depth; channel += 16u) {
        var second: mat4x4<f32>;
        // With the choice of buffer made once, all sixteen loads overlap.
        if level == 0u {
            second = second_sixteen(0u, start, channel);
        } else {
            second = second_sixteen(1u, start, channel);
        }
        sum += first_quad(features, channel) * second[0] + first_quad(features, channel + 4u) * second[1]
            + first_quad(features, channel + 8u) * second[2] + first_quad(features, channel + 12u) * second[3];
    }
    return sum.x + sum.y + sum.z + sum.w;
}

fn fill_windows(level: u32, thread: u32) {
    let edge = edge_of(seats[0].pixel);
    let plane = plane_start(select(edge.pooled, edge.second, level == 0u), level);
    let size = reach(level);
    for (var item = thread; item < SEATS * size.x * size.y; item += THREADS) {
        let seat = seats[item / (size.x * size.y)];
        let corner = seat_corner(seat, level);
        let cell = max(corner, vec2(0)) + vec2<i32>(vec2(item % size.x, item / size.x % size.y));
        if all(cell < min(corner + i32(span()), vec2<i32>(plane_size(level)))) {
            let start = plane + u32(cell.y) * plane_size(level).x + u32(cell.x);
            put(seat, level, cell, dot_product(seat.features, level, start));
        }
    }
}

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let tile = index_of(workgroup);
    if tile >= params.count {
        return;
    }
    if thread < SEATS {
        seats[thread] = seat_of(tile, thread);
    }
    workgroupBarrier();
    if thread < params.levels {
        let found = box_of(thread);
        let is_dense = found.z * found.w <= MAX_BOX_WINDOWS * reach(thread).x * reach(thread).y + MAX_BOX_SPARE;
        boxes[tile * params.levels + thread] = select(vec4(0u), found, is_dense);
        is_scattered[thread] = u32(!is_dense);
    }
    workgroupBarrier();
    for (var level = 0u; level < params.levels; level++) {
        if is_scattered[level] != 0u {
            fill_windows(level, thread);
        }
    }
}
