// move_depths.wgsl: each pixel's step, from its records and the steps of the poses.
#import slam/bundle_adjust/frames, slam/bundle_adjust/steps

struct Params {
    edges: u32,
    first: u32,
    count: u32,
    span: u32,
    pixels: u32,
    first_pixel: u32,
    // The first frame in `disps`, and the row of `disp_step` for the batch's first frame.
    first_map: u32,
    first_output: u32,
}

var<storage, read> records: array<vec4<f32>>;
var<storage, read_write> disps: array<f32>;
var<storage, read_write> disp_step: array<f32>;

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let pixel = pixel_of(workgroup, thread);
    if !pixel.is_ours {
        return;
    }
    let own = record_of(params.edges + pixel.frame, pixel);
    var explained = 0.0;
    if moves(pixel.place) {
        explained = pose_dot(own, step_of(pixel.place));
    }
    for (var edge = pixel.first_edge; edge < pixel.end_edge; edge++) {
        if moves(table[2u * edge]) {
            explained += pose_dot(record_of(edge, pixel), step_of(table[2u * edge]));
        }
    }
    let step = (own.high.z - explained) * own.high.w;
    let at = params.first_pixel + pixel.index;
    disps[(pixel.number - params.first_map) * params.pixels + at] += step;
    disp_step[(params.first_output + pixel.frame) * params.pixels + at] = step;
}
