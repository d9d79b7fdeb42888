// finish.wgsl: an invocation adds up the slices of one term of one output in a fixed order, and stores its weights.
#import deformable/conv/layer, element/*/store

var<storage, read> sums: array<vec4<f32>>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let item = paced_item(at);
    let items = params.out_channels * terms();
    if item >= items {
        return;
    }
    var sum = vec4(0.0);
    for (var slice = 0u; slice < params.slices; slice++) {
        sum += sums[slice * items + item];
    }
    let channels = channels_of(item % params.group_quads);
    let first = (item / terms() * params.group_channels + channels.x) * params.taps + item % terms() / params.group_quads;
    for (var channel = 0u; channel < min(channels.y, 4u); channel++) {
        store(first + channel * params.taps, sum.x);
        sum = sum.yzww;
    }
}
