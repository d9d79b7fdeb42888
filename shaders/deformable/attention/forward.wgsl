// forward.wgsl: an invocation sums one quad of the output.
//
// A workgroup takes consecutive queries of one head. In an encoder they are neighbours, and read the same cells.
#import deformable/attention/samples, deformable/cells, element/*/store

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let item = paced_item(at);
    let map = item / params.maps.head_quads / params.queries;
    let image = map / params.maps.heads;
    if image >= params.maps.images {
        return;
    }
    let quad = item % params.maps.head_quads;
    let head = map % params.maps.heads;
    let row = (image * params.queries + item / params.maps.head_quads % params.queries) * params.maps.heads + head;
    let channels = channels_of(head * params.maps.head_quads + quad);
    var sum = vec4(0.0);
    for (var index = 0u; index < params.maps.levels; index++) {
        let level = level_at(index);
        for (var point = 0u; point < params.points; point++) {
            let sample = sample_in(level, row * params.maps.row_samples + index * params.points + point);
            let shares = weights_of(sample);
            sum += sample.scale * (load_cells(image, channels, sample, shares > vec4(0.0)) * shares);
        }
    }
    for (var channel = 0u; channel < min(channels.y, 4u); channel++) {
        store(params.first_output + row * params.maps.run + 4u * quad + channel, sum.x);
        sum = sum.yzww;
    }
}
