// taps.wgsl: fills the tables. An invocation takes one line of one ROI, and checks the ROI's batch index.
//
// Whether a sample is on the map hangs on the last bit, so positions are computed exactly. Only samples on the map are
// visited, and those between the same two pixels merge, so a line has at most one tap for each pixel.

@group(0) @binding(2) var<storage, read> rois: array<u32>;
@group(0) @binding(3) var<storage, read_write> headers: array<u32>;
// TapPairs, written a word at a time.
@group(0) @binding(4) var<storage, read_write> tap_words: array<u32>;
@group(0) @binding(5) var<storage, read_write> large_rois: array<vec2<u32>>;

// One axis of a ROI. The first three are the bits of f32s.
struct Axis {
    start: u32,
    bin: u32,
    divisor: u32,
    // In each cell. It is 0 for a non-finite ROI, and at most 2^30.
    samples: u32,
    size: u32,
}

fn axis_of(roi: u32, is_y: bool) -> Axis {
    let at = (params.first_roi + roi) * 5u + 1u + u32(is_y);
    let shift = params.aligned * HALF;
    let start = exact_sub(exact_mul(rois[at], params.spatial_scale), shift);
    var extent = exact_sub(exact_sub(exact_mul(rois[at + 2u], params.spatial_scale), shift), start);
    let size = select(params.width, params.height, is_y);
    if !is_finite(extent) {
        return Axis(0u, 0u, ONE, 0u, size);
    }
    if params.aligned == 0u {
        extent = exact_max(extent, ONE);
    }
    let bin = exact_div(extent, exact_from(select(params.columns, params.rows, is_y)));
    if params.sampling_ratio > 0u {
        return Axis(start, bin, exact_from(params.sampling_ratio), params.sampling_ratio, size);
    }
    let divisor = ceil(bitcast<f32>(exact_max(bin, ONE)));
    let samples = select(0u, u32(min(divisor, 1073741824.0)), exact_less(0u, bin));
    return Axis(start, bin, bitcast<u32>(divisor), samples, size);
}

// Counts from the lowest position up, also in an inverted ROI. The result may be infinite or NaN.
fn position(axis: Axis, origin: u32, step: u32) -> u32 {
    let index = select(step, axis.samples - 1u - step, axis.bin >= SIGN);
    return exact_add(origin, exact_div(exact_mul(exact_add(exact_from(index), HALF), axis.bin), axis.divisor));
}

fn is_before_map(at: u32) -> bool {
    return exact_less(at, ONE | SIGN);
}

fn most_taps(axis: Axis) -> u32 {
    return min(min(axis.size, 2u * axis.samples), u32(min(abs(bitcast<f32>(axis.bin)), 65536.0)) + 3u);
}

fn put_tap(roi: u32, line: u32, tap: u32, offset: u32, weight: f32) {
    let at = 4u * pair_at(roi, line, tap / 2u);
    tap_words[at + 1u] = offset;
    tap_words[at + 3u] = bitcast<u32>(select(0.0, weight, tap % 2u == 1u));
    if tap % 2u == 0u {
        tap_words[at] = offset;
        tap_words[at + 2u] = bitcast<u32>(weight);
    }
}

// Returns the number of taps.
fn put_taps(roi: u32, line: u32) -> u32 {
    let is_y = line < params.rows;
    let axis = axis_of(roi, is_y);
    let origin = exact_add(axis.start, exact_mul(exact_from(select(line - params.rows, line, is_y)), axis.bin));
    let stride = params.pixel_stride * select(1u, params.width, is_y);

    var first = 0u;
    var end = axis.samples;
    if end > 16u {
        var above = end;
        while first < above {
            let middle = (first + above) / 2u;
            if is_before_map(position(axis, origin, middle)) {
                first = middle + 1u;
            } else {
                above = middle;
            }
        }
    }
    if params.sampling_ratio == 0u {
        // Adaptive samples are a pixel apart. In a cell of millions of pixels rounding may bunch them up.
        end = min(end, first + axis.size + 16u);
    }

    let share = 1.0 / bitcast<f32>(axis.divisor);
    var taps = 0u;
    // The pixel below the latest samples, and the weights so far of it and the next.
    var pixel = NONE;
    var weights = vec2(0.0);
    for (var step = first; step < end; step++) {
        let at = position(axis, origin, step);
        if !is_finite(at) || is_before_map(at) || exact_less(bitcast<u32>(f32(axis.size)), at) {
            continue;
        }
        let clamped = clamp(bitcast<f32>(at), 0.0, f32(axis.size - 1u));
        let below = u32(clamped);
        if pixel != NONE && below != pixel {
            put_tap(roi, line, taps, pixel * stride, weights.x * share);
            taps++;
            if below != pixel + 1u {
                put_tap(roi, line, taps, (pixel + 1u) * stride, weights.y * share);
                taps++;
            }
            weights = vec2(select(0.0, weights.y, below == pixel + 1u), 0.0);
        }
        pixel = below;
        let fraction = clamped - f32(below);
        weights += vec2(1.0 - fraction, fraction);
    }
    if pixel != NONE {
        put_tap(roi, line, taps, pixel * stride, weights.x * share);
        taps++;
        if weights.y > 0.0 {
            put_tap(roi, line, taps, (pixel + 1u) * stride, weights.y * share);
            taps++;
        }
    }
    return taps;
}

fn checked_image(roi: u32) -> u32 {
    let bits = rois[(params.first_roi + roi) * 5u];
    if is_finite(bits) {
        let image = u32(clamp(bitcast<f32>(bits), 0.0, 2147483648.0));
        if image < params.batch && ordered(bitcast<u32>(f32(image))) == ordered(bits) {
            return image;
        }
    }
    flag_row(params.fault_slot, params.first_roi + roi);
    return NONE;
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let lines = params.rows + params.columns;
    let roi = global_index(at) / lines;
    let line = global_index(at) % lines;
    if roi >= params.rois {
        return;
    }
    headers[header_at(roi) + 1u + line] = ceil_div(put_taps(roi, line), 2u);
    if line == 0u {
        var image = checked_image(roi);
        if params.large_slot != 0u && image != NONE
            && most_taps(axis_of(roi, true)) * most_taps(axis_of(roi, false)) > LARGE_CELL {
            large_rois[atomicAdd(&report[params.large_slot], 1u)] = vec2(roi, image);
            image = NONE;
        }
        headers[header_at(roi)] = image;
    }
}
