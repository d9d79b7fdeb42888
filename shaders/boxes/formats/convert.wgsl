// convert.wgsl: rewrites each box. An invocation takes one row.
#import common/exact

struct Params {
    count: u32,
    has_images: u32,
    // The rows before the first in each bound part.
    skipped_boxes: u32,
    skipped_images: u32,
    skipped_output: u32,
}

// Otherwise centres and sizes become corners.
override MAKES_ROIS: bool;

var<storage, read> boxes: array<vec4<u32>>;
var<storage, read> images: array<i32>;
var<storage, read_write> output: array<u32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    if global_index(at) >= params.count {
        return;
    }
    let row = params.skipped_output + global_index(at);
    var values = boxes[params.skipped_boxes + global_index(at)];
    var start = 4u * row;
    if MAKES_ROIS {
        var image = 0.0;
        if params.has_images != 0u {
            image = f32(images[params.skipped_images + global_index(at)]);
        }
        output[5u * row] = bitcast<u32>(image);
        start = 5u * row + 1u;
    } else {
        let reach = vec2(exact_mul(values.z, HALF), exact_mul(values.w, HALF));
        values = vec4(exact_sub(values.x, reach.x), exact_sub(values.y, reach.y), exact_add(values.x, reach.x), exact_add(values.y, reach.y));
    }
    for (var column = 0u; column < 4u; column++) {
        output[start + column] = values[column];
    }
}
