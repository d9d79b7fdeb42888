// couple.wgsl: completes each pixel's records from those of its frame's edges.
//
// Afterwards the last of the edges to one target has that pose's B, and the frame's own record has its own B. All of
// them end in the pixel's u and 1 / C.
#import slam/geometry, slam/bundle_adjust/frames

struct Params {
    edges: u32,
    first: u32,
    count: u32,
    span: u32,
    first_edge: u32,
    pixels: u32,
    first_pixel: u32,
    // The first frames in `disps` and `sensor_disps`. The second is NONE if there are none.
    first_map: u32,
    first_sensed: u32,
    // The row of `eta` for the batch's first frame, and how far apart those of its frames are.
    first_eta: u32,
    eta_step: u32,
}

var<storage, read> motions: array<vec4<f32>>;
var<storage, read> disps: array<f32>;
var<storage, read> sensor_disps: array<f32>;
var<storage, read> eta: array<f32>;
var<storage, read_write> records: array<vec4<f32>>;

// What u and C get besides the edges' parts.
fn prior(pixel: Pixel) -> vec2<f32> {
    let at = params.first_pixel + pixel.index;
    if params.first_sensed != NONE {
        let sensed = sensor_disps[(pixel.number - params.first_sensed) * params.pixels + at];
        if sensed > 0.0 && !is_nan(bitcast<u32>(sensed)) {
            return 0.05 * vec2(sensed - disps[(pixel.number - params.first_map) * params.pixels + at], 1.0);
        }
    }
    return vec2(0.0, eta[(params.first_eta + pixel.frame * params.eta_step) * params.pixels + at]);
}

fn keep(row: u32, pixel: Pixel, record: Row) {
    let at = record_at(row, pixel.index, params.span);
    records[at] = record.low;
    records[at + params.span] = record.high;
}

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let pixel = pixel_of(workgroup, thread);
    if !pixel.is_ours {
        return;
    }
    var own = NO_ROW;
    var to_target = NO_ROW;
    var depth = vec2(0.0);
    for (var edge = pixel.first_edge; edge < pixel.end_edge; edge++) {
        let record = record_of(edge, pixel);
        let back = conjugate(motions[3u * (params.first_edge + edge)]);
        let lever = cross(motions[3u * (params.first_edge + edge) + 1u].xyz, shift_in(record));
        own = plus(own, -1.0, pose_row(rotate(back, shift_in(record)), rotate(back, turn_in(record) - lever)));
        depth += record.high.zw;
        if table[2u * edge + 1u] == 0u {
            to_target = record;
        } else {
            to_target = plus(to_target, 1.0, record);
            keep(edge, pixel, to_target);
        }
    }
    depth += prior(pixel);
    depth.y = 1.0 / depth.y;
    keep(params.edges + pixel.frame, pixel, Row(own.low, vec4(own.high.xy, depth)));
    for (var edge = pixel.first_edge; edge < pixel.end_edge; edge++) {
        let high = record_at(edge, pixel.index, params.span) + params.span;
        records[high] = vec4(records[high].xy, depth);
    }
}
