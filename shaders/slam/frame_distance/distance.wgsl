// distance.wgsl: the mean flow along each edge. A workgroup takes one edge, if its source frame's map is bound.
#import slam/cameras

struct Params {
    // The edges, and where they start in `edges` and in `distances`.
    count: u32,
    first_edge: u32,
    first_output: u32,
    // The frames in `disps`.
    first_map: u32,
    maps: u32,
    width: u32,
    pixels: u32,
    beta: f32,
}

override LANES: u32; // 64, 256
// So many samples are summed apart, which keeps the rounding of a large map's sum small.
const RUN = 128u;

var<storage, read> edges: array<u32>;
var<storage, read> disps: array<f32>;
var<storage, read_write> distances: array<f32>;

// The flow under the whole motion and under its shift alone, then how many samples of each count.
var<workgroup> sums: array<vec4<f32>, LANES>;

fn sum_of_lane(i: u32, j: u32, lane: u32) -> vec4<f32> {
    let lens = the_lens();
    let warp = warp_of(motion_between(i, j), lens);
    let sideways = lens.focus * warp.shift.xy;
    let map = (i - params.first_map) * params.pixels;
    let width = max(params.width, 1u);
    let stride = place_of(LANES, width);
    var place = place_of(lane, width);
    var total = vec4(0.0);
    for (var first = lane; first < params.pixels; first += RUN * LANES) {
        var sum = vec4(0.0);
        let end = min(params.pixels, first + RUN * LANES);
        for (var pixel = first; pixel < end; pixel += LANES) {
            let disp = disps[map + pixel];
            let offset = place - lens.centre;
            let point = moved(warp, offset, disp);
            let depth = 1.0 + disp * warp.shift.z;
            let flow = length(lens.focus * point.xy * (1.0 / point.z) - offset);
            let shifted_flow = length((offset + disp * sideways) * (1.0 / depth) - offset);
            let counts = vec4(point.z, depth, point.z, depth) > vec4(NEAR);
            sum += select(vec4(0.0), vec4(flow, shifted_flow, 1.0, 1.0), counts);
            place += stride;
            place += select(vec2(0.0), vec2(-f32(width), 1.0), place.x >= f32(width));
        }
        total += sum;
    }
    return total;
}

@compute @workgroup_size(LANES)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) lane: u32) {
    let index = index_of(workgroup);
    let edge = params.first_edge + min(index, params.count - 1u);
    let i = edges[2u * edge];
    let is_ours = index < params.count && i - params.first_map < params.maps;
    var sum = vec4(0.0);
    if is_ours {
        sum = sum_of_lane(i, edges[2u * edge + 1u], lane);
    }
    sums[lane] = sum;
    workgroupBarrier();
    if lane < 8u {
        for (var other = lane + 8u; other < LANES; other += 8u) {
            sum += sums[other];
        }
        sums[lane] = sum;
    }
    workgroupBarrier();
    if lane == 0u && is_ours {
        for (var other = 1u; other < 8u; other++) {
            sum += sums[other];
        }
        // In this form, equal counts give an exact weight.
        let weight = sum.w + params.beta * (sum.z - sum.w);
        let mean = (params.beta * sum.x + (1.0 - params.beta) * sum.y) / weight;
        distances[params.first_output + index] = select(mean, 1000.0, weight < 0.75 * f32(max(params.pixels, 1u)));
    }
}
