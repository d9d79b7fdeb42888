// grad_places.wgsl: the gradients of each sample's position and scale.
//
// LANES invocations share the channels of a sample. The client supplies `numbered_sample(index)`, `map_of(index)`,
// `load_row(index, quad)`, and `put_gradients(index, of_position, of_scale)`.
#import deformable/cells

const LANES = 4u;

var<workgroup> shares: array<vec4<f32>, THREADS>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = paced_item(at) / LANES;
    let exists = index < params.maps.samples;
    let sample = numbered_sample(min(index, params.maps.samples - 1u));
    let on_map = sample.on_map != vec4(0u);
    // For each cell, the sum of its channels times their gradients.
    var sums = vec4(0.0);
    if exists & any(on_map) {
        let map = map_of(index);
        let end = params.maps.first_quad + params.maps.quads;
        for (var quad = params.maps.first_quad + at.thread % LANES; quad < end; quad += LANES) {
            let channels = channels_of(map % params.maps.heads * params.maps.head_quads + quad);
            sums += load_row(index, quad) * load_cells(map / params.maps.heads, channels, sample, on_map);
        }
    }
    shares[at.thread] = sums;
    workgroupBarrier();
    if exists & (at.thread % LANES == 0u) {
        sums = (sums + shares[at.thread + 1u]) + (shares[at.thread + 2u] + shares[at.thread + 3u]);
        let slopes = (1.0 - sample.fraction.yx) * (sums.yz - sums.xx) + sample.fraction.yx * (sums.ww - sums.zy);
        let weights = weights_of(sample);
        put_gradients(index, sample.scale * slopes, dot(weights, select(vec4(0.0), sums, weights > vec4(0.0))));
    }
}
