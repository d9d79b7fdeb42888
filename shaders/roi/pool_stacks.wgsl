// pool_stacks.wgsl: the weighted sums of small row-major maps, whose channels are a multiple of STACK.
//
// An invocation takes one cell of STACK channels, which share its taps, and its neighbours take the next cells. A
// workgroup goes through `params.rounds` such blocks of cells. Neighbouring ROIs are mostly on one image, so its planes
// stay in the nearest cache; workgroup memory would take that cache's room.
#import roi/pool, roi/put_output, roi/reduce_sum, roi/tables, roi/words

const STACK = 16u;

// A column for each four channels.
fn load_stack(at: u32) -> mat4x4<f32> {
    let planes = vec4(0u, 1u, 2u, 3u) * params.channel_stride;
    let step = 4u * params.channel_stride;
    return mat4x4(load_quad(planes, at), load_quad(planes, at + step), load_quad(planes, at + 2u * step), load_quad(planes, at + 3u * step));
}

fn reduce_stack(roi: u32, cell: u32, plane: u32) -> mat4x4<f32> {
    let lines = taps_of(roi, cell);
    var sums = mat4x4<f32>();
    for (var i = 0u; i < lines.pairs.x; i++) {
        let y = tap_pair(lines.first.x, i);
        for (var j = 0u; j < lines.pairs.y; j++) {
            let x = tap_pair(lines.first.y, j);
            let at = plane + y.offsets.xxyy + x.offsets.xyxy;
            let upper_left = load_stack(at.x);
            var upper_right = mat4x4<f32>();
            var lower_left = mat4x4<f32>();
            var lower_right = mat4x4<f32>();
            if at.y != at.x {
                upper_right = load_stack(at.y);
            }
            if at.z != at.x {
                lower_left = load_stack(at.z);
            }
            if (at.y != at.x) & (at.z != at.x) {
                lower_right = load_stack(at.w);
            }
            let weights = y.weights.xxyy * x.weights.xyxy;
            sums = sums + weights.x * upper_left + weights.y * upper_right + weights.z * lower_left + weights.w * lower_right;
        }
    }
    return sums;
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let cells = ROWS * COLUMNS;
    let blocks = ceil_div(params.rois * cells, THREADS * params.rounds);
    let index = params.first_workgroup + workgroup_index(at.workgroup, at.workgroups);
    let channel = index / blocks * STACK;
    for (var round = 0u; round < params.rounds; round++) {
        let item = (index % blocks * params.rounds + round) * THREADS + at.thread;
        let roi = item / cells;
        let cell = item % cells;
        if roi >= params.rois {
            return;
        }
        let image = headers[header_at(roi)];
        if is_bound(image, channel) {
            let sums = reduce_stack(roi, cell, plane_at(image, channel));
            store_quad(roi, channel, cell, sums[0]);
            store_quad(roi, channel + 4u, cell, sums[1]);
            store_quad(roi, channel + 8u, cell, sums[2]);
            store_quad(roi, channel + 12u, cell, sums[3]);
        }
    }
}
