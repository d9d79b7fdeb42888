// frame.wgsl: the samples of a rotated ROI. Its own axes are u (along its width) and v; vectors hold x or u first.
#import roi/tables

// The words of a header after the image.
struct Frame {
    centre: vec2<f32>,
    direction: vec2<f32>,
    start: vec2<f32>,
    bin: vec2<f32>,
    divisor: vec2<f32>,
    // In each cell. There are none in a non-finite ROI.
    samples: vec2<u32>,
}

fn frame_floats(roi: u32, field: u32) -> vec2<f32> {
    return bitcast<vec2<f32>>(vec2(headers[header_at(roi) + 1u + 2u * field], headers[header_at(roi) + 2u + 2u * field]));
}

fn frame_of(roi: u32) -> Frame {
    let samples = vec2(headers[header_at(roi) + 11u], headers[header_at(roi) + 12u]);
    return Frame(frame_floats(roi, 0u), frame_floats(roi, 1u), frame_floats(roi, 2u), frame_floats(roi, 3u), frame_floats(roi, 4u), samples);
}

fn map_size() -> vec2<f32> {
    return vec2(f32(params.width), f32(params.height));
}

// Round coordinates put samples right on the map's edge, where the last bit decides, but exact.wgsl is too slow to use
// for each sample. So these steps are kept from being fused or reordered, and the quotient is corrected.
fn rounded(value: vec2<f32>) -> vec2<f32> {
    return bitcast<vec2<f32>>(bitcast<vec2<u32>>(value) ^ vec2(params.zero));
}

// For a whole divisor below 2^12, the halves of the guess give the remainder without rounding.
fn quotient(value: vec2<f32>, divisor: vec2<f32>) -> vec2<f32> {
    let guess = rounded(value / divisor);
    let high = bitcast<vec2<f32>>(bitcast<vec2<u32>>(guess) & vec2(0xfffff000u));
    let remainder = rounded(value - high * divisor) - rounded(guess - high) * divisor;
    return rounded(guess + rounded(remainder) / divisor);
}

fn sample_offset(frame: Frame, cell: vec2<u32>, index: vec2<u32>) -> vec2<f32> {
    let origin = rounded(frame.start + rounded(vec2<f32>(cell) * frame.bin));
    return rounded(origin + quotient(rounded(rounded(vec2<f32>(index) + 0.5) * frame.bin), frame.divisor));
}

// Where a sample reads the map, or NOWHERE.
fn sample_position(frame: Frame, cell: vec2<u32>, index: vec2<u32>) -> vec2<f32> {
    let offset = sample_offset(frame, cell, index);
    // Either term may be tiny and still decide, so what the two sums lose is added last.
    let along = rounded(offset * frame.direction.x);
    let partial = rounded(frame.centre + along);
    let taken = rounded(partial - frame.centre);
    let lost = rounded(frame.centre - rounded(partial - taken)) + rounded(along - taken);
    let across = rounded(vec2(-offset.y, offset.x) * frame.direction.y);
    let whole = rounded(partial + across);
    let at = whole + rounded(rounded(across - rounded(whole - partial)) + rounded(lost));
    let is_on_map = all(at >= vec2(-1.0)) && all(at <= map_size());
    return select(vec2(NOWHERE), clamp(at, vec2(0.0), map_size() - 1.0), is_on_map);
}

// Of `count` samples that lie `step` apart from `origin + step / 2` on, a range that has all those within `reach` of
// `middle`. It is cut to `most` samples, which only the rounding in an enormous ROI could exceed.
fn samples_near(middle: f32, reach: f32, origin: f32, step: f32, count: u32, most: u32) -> vec2<u32> {
    if abs(step) < 1e-4 {
        return vec2(0u, min(count, most));
    }
    let centre = clamp(middle - origin, -1e30, 1e30) / step;
    let radius = (reach + 0.01) / abs(step) + 1.0;
    let range = min(vec2<u32>(clamp(vec2(centre - radius, centre + radius + 1.0), vec2(0.0), vec2(2e9))), vec2(count));
    return vec2(range.x, min(range.y, range.x + most));
}
