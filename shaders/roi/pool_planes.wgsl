// pool_planes.wgsl: pools features in any memory order.
//
// An invocation takes one cell of four channels, and its neighbours take the next cells. All ROIs are done for those
// channels before the next four, so their planes stay in cache.

const SKIPS_PADDING = true;

@group(0) @binding(5) var<storage, read> features: array<Word>;

fn load_quad(planes: vec4<u32>, offset: u32) -> vec4<f32> {
    let at = planes + offset;
    return vec4(
        widen(features[word_of(at.x)], at.x),
        widen(features[word_of(at.y)], at.y),
        widen(features[word_of(at.z)], at.z),
        widen(features[word_of(at.w)], at.w),
    );
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let cells = params.rows * params.columns;
    let blocks = ceil_div(params.rois * cells, THREADS);
    let index = workgroup_index(at.workgroup, at.workgroups);
    let channel = index / blocks * 4u;
    let item = index % blocks * THREADS + at.thread;
    let roi = item / cells;
    let cell = item % cells;
    if roi >= params.rois {
        return;
    }
    let image = headers[header_at(roi)];
    var planes = vec4(0u);
    var bound = vec4(false);
    for (var lane = 0u; lane < 4u; lane++) {
        // A plane that is not bound reads the first that is, and stores nothing.
        let is_lane = vec4(0u, 1u, 2u, 3u) == vec4(lane);
        if is_bound(image, channel + lane) {
            planes = select(planes, vec4(plane_at(image, channel + lane)), is_lane);
            bound |= is_lane;
        }
    }
    if !any(bound) {
        return;
    }
    let result = reduce(roi, cell, planes, vec2(0u), vec2(1u));
    for (var lane = 0u; lane < 4u; lane++) {
        if bound[lane] {
            put(roi, channel + lane, cell, result, lane);
        }
    }
}
