// pool_large.wgsl: pools the ROIs whose cells cover many thousands of pixels.
//
// A workgroup takes one cell of one channel (x and y) of one such ROI (z). Its invocations share the pixels, and their
// results are combined in a fixed order.
#import element/*/load, roi/pool, roi/tables

var<storage, read> features: array<Word>;
var<storage, read> large_rois: array<u32>;

var<workgroup> partials: array<Partial, THREADS>;

fn load_quad(planes: vec4<u32>, offset: u32) -> vec4<f32> {
    return vec4(widen(features[word_of(planes.x + offset)], planes.x + offset));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let index = workgroup.y * folded_outputs().x + workgroup.x;
    let cell = index % (params.rows * params.columns);
    let channel = params.first_channel + index / (params.rows * params.columns);
    let roi = large_rois[workgroup.z];
    let image = headers[header_at(roi)] & ~LARGE;
    if !is_bound(image, channel) || headers[level_at(roi)] != params.level {
        return;
    }
    let planes = vec4(plane_at(image, channel));
    partials[thread] = reduce(roi, cell, planes, vec2(thread / 16u, thread % 16u), vec2(16u));
    for (var half = THREADS / 2u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if thread < half {
            partials[thread] = combine(partials[thread], partials[thread + half]);
        }
    }
    if thread == 0u {
        put(roi, channel, cell, partials[0], 0u);
    }
}
