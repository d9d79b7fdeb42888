// upright.wgsl: the IoU of upright boxes, to the CPU's last bit. A box is the bits of x1, y1, x2 and y2.
#import common/exact

fn largest_magnitude(values: vec4<u32>) -> u32 {
    let magnitudes = values & vec4(~SIGN);
    return max(max(magnitudes.x, magnitudes.y), max(magnitudes.z, magnitudes.w));
}

fn exact_extent(low: u32, high: u32) -> u32 {
    return exact_add(exact_sub(high, low), params.offset);
}

fn exact_area(corners: vec4<u32>) -> u32 {
    return exact_mul(exact_extent(corners.x, corners.z), exact_extent(corners.y, corners.w));
}

// Both boxes must be finite. The result is NaN if it is undefined.
fn exact_iou(a: vec4<u32>, b: vec4<u32>, areas: vec2<u32>) -> u32 {
    let width = exact_max(exact_extent(exact_max(a.x, b.x), exact_min(a.z, b.z)), 0u);
    let height = exact_max(exact_extent(exact_max(a.y, b.y), exact_min(a.w, b.w)), 0u);
    let both = exact_mul(width, height);
    return exact_div(both, exact_sub(exact_add(areas.x, areas.y), both));
}

// For any boxes, with 0 for undefined. Those that lie apart are done with early.
fn iou_or_zero(a: vec4<u32>, b: vec4<u32>) -> u32 {
    if !is_finite(largest_magnitude(max(a & vec4(~SIGN), b & vec4(~SIGN))))
        || !exact_less(0u, exact_extent(exact_max(a.x, b.x), exact_min(a.z, b.z))) {
        return 0u;
    }
    let iou = exact_iou(a, b, vec2(exact_area(a), exact_area(b)));
    return select(iou & ~SIGN, 0u, is_nan(iou));
}
