// invert.wgsl: fills `inverse` from the taps. An invocation takes one map row or column for one ROI.
#import roi/spans, roi/strips, roi/tables, roi/tiles

// A maximum's weights come from its winners.
override NEEDS_WEIGHTS: bool;

var<storage, read> headers: array<u32>;
var<storage, read> taps: array<TapPair>;
var<storage, read> bands: array<u32>;
var<storage, read_write> inverse: array<u32>;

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
    let strips = strip_counts();
    let seat = at.thread % STRIP;
    let roi = global_index(at) / STRIP / (strips.x + strips.y);
    let strip = global_index(at) / STRIP % (strips.x + strips.y);
    let is_y = strip < strips.x;
    let pixel = STRIP * (strip - select(strips.x, 0u, is_y)) + seat;
    let band = params.batch + select(tile_counts().x + pixel / TILE_WIDTH, min(pixel, params.height - 1u) / TILE_HEIGHT, is_y);
    if roi >= params.rois || (bands[band_word_at(band, roi / 32u)] & (1u << (roi % 32u))) == 0u {
        return;
    }
    let sharers = select(pixel - seat + vec2(0u, STRIP - 1u), vec2(pixel), is_y);
    let lines = lines_along(is_y);
    let record = record_at(roi, strip);
    var first = 0u;
    var end = 0u;
    for (var cell = 0u; cell < lines.y; cell++) {
        var weight = 0.0;
        if line_may_read(roi, lines.x + cell, sharers.x, sharers.y) {
            first = select(first, cell, end == 0u);
            end = cell + 1u;
            if NEEDS_WEIGHTS && line_may_read(roi, lines.x + cell, pixel, pixel) {
                weight = weight_in_line(roi, lines.x + cell, pixel * select(pixel_strides().y, pixel_strides().x, is_y));
            }
        }
        if end > 0u {
            inverse[STRIP * (record + 1u + cell) + seat] = bitcast<u32>(weight);
        }
    }
    inverse[STRIP * record + seat] = first | (end << 16u);
}
