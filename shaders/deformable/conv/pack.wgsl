// pack.wgsl: the weight as f32 quads, padded with zeros.
//
// For the forward pass it is [group, term, channel of the term, quad of outputs], and for the backward one [output, term].
#import deformable/conv/layer, element/*/load

var<storage, read> weight: array<Word>;
var<storage, read_write> packed: array<vec4<f32>>;

// `output` counts within the group.
fn weight_of(group: u32, output: u32, term: u32, lane: u32) -> f32 {
    let channels = channels_of(term % params.group_quads);
    if output >= params.group_outputs || lane >= channels.y {
        return 0.0;
    }
    let row = (group * params.group_outputs + output) * params.group_channels + channels.x + lane;
    let index = row * params.taps + term / params.group_quads;
    return widen(weight[word_of(index)], index);
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let item = paced_item(at);
    let quads = ceil_div(params.group_outputs, 4u);
    var group = item / quads / 4u / terms();
    var outputs = item % quads * 4u + vec4(0u, 1u, 2u, 3u);
    var term = item / quads / 4u % terms();
    var lanes = vec4(item / quads % 4u);
    if params.is_backward != 0u {
        group = item / terms() / params.group_outputs;
        outputs = vec4(item / terms() % params.group_outputs);
        term = item % terms();
        lanes = vec4(0u, 1u, 2u, 3u);
    }
    if group < params.out_channels / params.group_outputs {
        packed[item] = vec4(
            weight_of(group, outputs.x, term, lanes.x),
            weight_of(group, outputs.y, term, lanes.y),
            weight_of(group, outputs.z, term, lanes.z),
            weight_of(group, outputs.w, term, lanes.w),
        );
    }
}
