// invert.wgsl: fills `inverse` from the taps. An invocation takes one map row or column for one ROI.

// A maximum's weights come from its winners.
override NEEDS_WEIGHTS: bool;

@group(0) @binding(2) var<storage, read> headers: array<u32>;
@group(0) @binding(3) var<storage, read> taps: array<TapPair>;
@group(0) @binding(4) var<storage, read_write> inverse: array<u32>;

// The pairs of a line that adds are in ascending order, and share no pixel.
fn weight_in_line(roi: u32, line: u32, offset: u32) -> f32 {
    var first = 0u;
    var last = headers[line_at(roi, line)] - 1u;
    while first < last {
        let middle = (first + last) / 2u;
        if taps[pair_at(roi, line, middle)].offsets.y < offset {
            first = middle + 1u;
        } else {
            last = middle;
        }
    }
    let pair = taps[pair_at(roi, line, first)];
    return dot(pair.weights, vec2<f32>(pair.offsets == vec2(offset)));
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let roi = global_index(at) / (params.height + params.width);
    let position = global_index(at) % (params.height + params.width);
    if roi >= params.rois || headers[header_at(roi)] == NONE {
        return;
    }
    let is_y = position < params.height;
    let pixel = position - select(params.height, 0u, is_y);
    let lines = lines_along(is_y);
    let record = record_at(roi, position);
    var first = 0u;
    var count = 0u;
    for (var cell = 0u; cell < lines.y; cell++) {
        var weight = 0.0;
        if line_may_read(roi, lines.x + cell, pixel, pixel) {
            first = select(first, cell, count == 0u);
            count = cell + 1u - first;
            if NEEDS_WEIGHTS {
                weight = weight_in_line(roi, lines.x + cell, pixel * select(pixel_strides().y, pixel_strides().x, is_y));
            }
        }
        if count > 0u {
            inverse[record + 1u + cell - first] = bitcast<u32>(weight);
        }
    }
    inverse[record] = first | (count << 16u);
}
