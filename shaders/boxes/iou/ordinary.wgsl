// ordinary.wgsl: comparing the IoU of upright boxes with a threshold in plain floats, where their size allows it.

// 2^30 and 2^-30. An ordinary box has smaller coordinates than the one, and longer sides than the other.
const LARGEST_ORDINARY = 0x4e800000u;
const SMALLEST_ORDINARY = 0x30800000u;

// For ordinary boxes: a number (x) that is positive if the IoU is above `threshold`, and its worst error (y), however
// the arithmetic is fused.
fn iou_excess(a: vec4<u32>, b: vec4<u32>, threshold: f32) -> vec2<f32> {
    let p = bitcast<vec4<f32>>(a);
    let q = bitcast<vec4<f32>>(b);
    let offset = bitcast<f32>(params.offset);
    let sides = vec4(p.zw - p.xy, q.zw - q.xy) + offset;
    let shared_sides = max(min(p.zw, q.zw) - max(p.xy, q.xy) + offset, vec2(0.0));
    let areas = sides.x * sides.y + sides.z * sides.w;
    let both = shared_sides.x * shared_sides.y;
    // Some twenty roundings of 2^-23 each bear on the excess. With an offset, a reordered sum also puts an error the
    // size of a coordinate's last bit into each side.
    let reach = max(abs(p), abs(q));
    let side_error = offset * 4e-6 * (max(max(reach.x, reach.y), max(reach.z, reach.w)) + 1.0);
    let error = 4e-6 * areas + side_error * (sides.x + sides.y + sides.z + sides.w + side_error);
    return vec2(both - threshold * (areas - both), error);
}
