// coefficients.wgsl: an invocation copies one mask coefficient of one detection.
#import boxes/detect/head

var<storage, read> picks: array<u32>;
var<storage, read_write> coefficients: array<u32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = global_index(at);
    if index / params.masks >= live_rows(params.rows, params.rows_slot) {
        return;
    }
    let candidate = picks[index / params.masks] - params.first_image * params.anchors;
    if candidate < params.images * params.anchors {
        coefficients[index] = channel_of(candidate, 4u + params.classes + index % params.masks);
    }
}
