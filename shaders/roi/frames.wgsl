// frames.wgsl: fills the headers of rotated ROIs. An invocation takes one ROI.
#import common/exact, common/trigonometry, roi/rois, roi/tables

const ROI_COLUMNS = 6u;
// 2^120. Beyond it, sums of positions could overflow.
const FARTHEST = 0x7b800000u;

fn put_field(roi: u32, field: u32, value: vec2<u32>) {
    headers[header_at(roi) + 1u + 2u * field] = value.x;
    headers[header_at(roi) + 2u + 2u * field] = value.y;
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let roi = global_index(at);
    if roi >= params.rois {
        return;
    }
    var scaled = vec4(scaled_value(roi, 1u), scaled_value(roi, 2u), scaled_value(roi, 3u), scaled_value(roi, 4u));
    let is_usable = all((scaled & vec4(~SIGN)) <= vec4(FARTHEST)) && is_finite(roi_value(roi, 5u));
    scaled = select(vec4(0u), scaled, is_usable);
    if params.aligned == 0u {
        scaled = vec4(scaled.xy, exact_max(scaled.z, ONE), exact_max(scaled.w, ONE));
    }
    let across = cut_into_cells(scaled.z, params.columns);
    let down = cut_into_cells(scaled.w, params.rows);
    let samples = select(vec2(0u), vec2(across.samples, down.samples), is_usable);
    let shift = params.aligned * HALF;
    put_field(roi, 0u, vec2(exact_sub(scaled.x, shift), exact_sub(scaled.y, shift)));
    put_field(roi, 1u, bitcast<vec2<u32>>(direction_of(turns_of(select(0u, roi_value(roi, 5u), is_usable)))));
    put_field(roi, 2u, bitcast<vec2<u32>>(-0.5 * bitcast<vec2<f32>>(scaled.zw)));
    put_field(roi, 3u, vec2(across.bin, down.bin));
    put_field(roi, 4u, vec2(across.divisor, down.divisor));
    put_field(roi, 5u, samples);
    put_image(roi, checked_image(roi), max(samples.yx, vec2(1u)));
}
