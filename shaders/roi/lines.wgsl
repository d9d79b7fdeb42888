// lines.wgsl: fills the tables of upright ROIs. An invocation takes one line of one ROI.
//
// Each way of sampling supplies `put_line(line)`, which calls `put_pair` or `put_sample` for each pair in turn. Whether
// a sample is on the map hangs on the last bit, so they compute positions exactly.
#import common/exact, roi/rois, roi/tables

const ROI_COLUMNS = 5u;

var<storage, read_write> taps: array<TapPair>;

struct Line {
    // The ROI's ends along this axis in image pixels, and in map pixels. All four are the bits of finite f32s.
    ends: vec2<u32>,
    scaled_ends: vec2<u32>,
    cell: u32,
    cells: u32,
    // Of the map.
    size: u32,
}

// What this invocation has written so far.
struct Written {
    roi: u32,
    line: u32,
    pairs: u32,
    first_pixel: u32,
    last_pixel: u32,
}

var<private> written: Written;

fn put_pair(pixels: vec2<u32>, weights: vec2<f32>) {
    let stride = select(1u, params.widths[level], written.line < params.rows) * params.pixel_stride;
    taps[pair_at(written.roi, written.line, written.pairs)] = TapPair(pixels * stride, weights);
    written.pairs++;
    written.first_pixel = min(written.first_pixel, pixels.x);
    written.last_pixel = max(written.last_pixel, pixels.y);
}

// `at` must be from 0 to the last pixel.
fn put_sample(at: f32) {
    put_pair(u32(at) + vec2(0u, u32(weights_around(at).y > 0.0)), weights_around(at));
}

fn exact_side(roi: u32, column: u32) -> u32 {
    return exact_sub(roi_value(roi, column + 2u), roi_value(roi, column));
}

// An undefined area counts as negative.
fn area_key(roi: u32) -> u32 {
    if params.least_area == 0u {
        return 0u;
    }
    let area = exact_mul(exact_side(roi, 1u), exact_side(roi, 2u));
    return select(ordered(area), 0u, is_nan(area));
}

fn pixels_in_cell(roi: u32, column: u32, cells: u32) -> u32 {
    let extent = exact_sub(scaled_value(roi, column + 2u), scaled_value(roi, column)) & ~SIGN;
    return u32(bitcast<f32>(min(extent, 0x4f000000u))) / cells + 3u;
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let lines = params.rows + params.columns;
    let roi = global_index(at) / lines;
    let line = global_index(at) % lines;
    if roi >= params.rois {
        return;
    }
    let area = area_key(roi);
    let is_on_level = params.first_area <= area && area <= params.last_areas.w;
    level = dot(vec3<u32>(params.last_areas.xyz < vec3(area)), vec3(u32(is_on_level)));
    let is_y = line < params.rows;
    let column = 1u + u32(is_y);
    let scaled_ends = vec2(scaled_value(roi, column), scaled_value(roi, column + 2u));

    written = Written(roi, line, 0u, 0xffffu, 0u);
    if is_on_level && area >= params.least_area && is_finite(exact_sub(scaled_ends.y, scaled_ends.x)) {
        let ends = vec2(roi_value(roi, column), roi_value(roi, column + 2u));
        let counts = select(vec3(line - params.rows, params.columns, params.widths[level]), vec3(line, params.rows, params.heights[level]), is_y);
        put_line(Line(ends, scaled_ends, counts.x, counts.y, counts.z));
    }
    headers[line_at(roi, line)] = written.pairs;
    headers[line_at(roi, line) + 1u] = written.first_pixel | (written.last_pixel << 16u);
    if line == 0u {
        var cell = vec2(0u);
        if params.large_slot != 0u {
            cell = vec2(pixels_in_cell(roi, 2u, params.rows), pixels_in_cell(roi, 1u, params.columns));
        }
        put_image(roi, select(NONE, checked_image(roi), is_on_level), cell);
    }
}
