// pool_planes.wgsl: pools features in any memory order.
//
// An invocation takes one cell of four channels, and its neighbours take the next cells. All ROIs are done for those
// channels before the next four, so their planes stay in cache.
#import roi/pool, roi/tables, roi/words

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let cells = params.rows * params.columns;
    let blocks = ceil_div(params.rois * cells, THREADS);
    let index = params.first_workgroup + workgroup_index(at.workgroup, at.workgroups);
    let channel = params.first_channel + index / blocks * 4u;
    let item = index % blocks * THREADS + at.thread;
    let roi = item / cells;
    let cell = item % cells;
    if roi >= params.rois {
        return;
    }
    let image = headers[header_at(roi)];
    let bound = vec4(is_bound(image, channel), is_bound(image, channel + 1u), is_bound(image, channel + 2u), is_bound(image, channel + 3u));
    if !any(bound) {
        return;
    }
    // A plane that is not bound reads the first that is, and stores nothing.
    let planes = select(vec4(0u), plane_at(image, channel) + vec4(0u, 1u, 2u, 3u) * params.channel_stride, bound);
    let result = reduce(roi, cell, planes, vec2(0u), vec2(1u));
    for (var lane = 0u; lane < 4u; lane++) {
        if bound[lane] {
            put(roi, channel + lane, cell, result, lane);
        }
    }
}
