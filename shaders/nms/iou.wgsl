// iou.wgsl: whether one box suppresses another, decided exactly as the CPU does, and two ways to spare that work.

const NO_CORE = vec4(HUGE, HUGE, -HUGE, -HUGE);
const ENDLESS_CORE = vec4(-HUGE, -HUGE, HUGE, HUGE);
// 2^-30 and 2^30.
const SMALLEST_ORDINARY = 0x30800000u;
const LARGEST_ORDINARY = 0x4e800000u;

fn exact_extent(low: u32, high: u32) -> u32 {
    return exact_add(exact_sub(high, low), params.offset);
}

fn exact_area(corners: vec4<u32>) -> u32 {
    return exact_mul(exact_extent(corners.x, corners.z), exact_extent(corners.y, corners.w));
}

fn passes_threshold(iou: u32) -> bool {
    return !is_nan(iou) && ordered(iou) + params.inclusive > ordered(params.iou_threshold);
}

fn suppresses_exactly(a: vec4<u32>, b: vec4<u32>) -> bool {
    let width = exact_max(exact_extent(exact_max(a.x, b.x), exact_min(a.z, b.z)), 0u);
    let height = exact_max(exact_extent(exact_max(a.y, b.y), exact_min(a.w, b.w)), 0u);
    let both = exact_mul(width, height);
    return passes_threshold(exact_div(both, exact_sub(exact_add(exact_area(a), exact_area(b)), both)));
}

// No IoU of ordinary boxes is outside 0 to 1, so this changes no verdict.
fn tame_threshold() -> f32 {
    return bitcast<f32>(exact_min(exact_max(params.iou_threshold, 0u), 0x40000000u));
}

fn largest_component(v: vec4<f32>) -> f32 {
    return max(max(v.x, v.y), max(v.z, v.w));
}

// Both boxes must be finite. Plain floats decide when the answer clears their worst error, however they are fused.
fn suppresses(a: vec4<u32>, b: vec4<u32>, are_ordinary: bool) -> bool {
    if are_ordinary {
        if passes_threshold(0u) {
            return true;
        }
        let p = bitcast<vec4<f32>>(a);
        let q = bitcast<vec4<f32>>(b);
        let offset = bitcast<f32>(params.offset);
        let sides = vec4(p.zw - p.xy, q.zw - q.xy) + offset;
        let shared_sides = max(min(p.zw, q.zw) - max(p.xy, q.xy) + offset, vec2(0.0));
        let areas = sides.x * sides.y + sides.z * sides.w;
        let both = shared_sides.x * shared_sides.y;
        let excess = both - tame_threshold() * (areas - both);
        // Some twenty roundings of 2^-23 each bear on `excess`. With an offset, a reordered sum also puts an error the
        // size of a coordinate's last bit into each side.
        let side_error = offset * 4e-6 * (largest_component(max(abs(p), abs(q))) + 1.0);
        let error = 4e-6 * areas + side_error * (sides.x + sides.y + sides.z + sides.w + side_error);
        if abs(excess) > error {
            return excess > 0.0;
        }
    }
    return suppresses_exactly(a, b);
}

// Sets `core` and `is_ordinary`.
//
// An IoU above t needs a common width above t times either box's width, and likewise in height. So the boxes still
// overlap after each loses t/2 of its size on every side: that is its core, widened here by more than any rounding.
fn with_core(record: Ranked) -> Ranked {
    var result = record;
    result.core = NO_CORE;
    let corners = record.corners;
    let magnitudes = corners & vec4(~SIGN);
    let magnitude = max(max(magnitudes.x, magnitudes.y), max(magnitudes.z, magnitudes.w));
    if record.takes_part == 0u || !is_finite(magnitude) {
        return result;
    }
    let sides = vec2(exact_extent(corners.x, corners.z), exact_extent(corners.y, corners.w));
    let shortest = exact_min(sides.x, sides.y);
    let is_ordinary = magnitude < LARGEST_ORDINARY && exact_less(SMALLEST_ORDINARY, shortest);
    result.is_ordinary = u32(is_ordinary);

    if passes_threshold(0u) || magnitude > 0x7d000000u {
        result.core = ENDLESS_CORE;
    } else if exact_less(0u, shortest) {
        let p = bitcast<vec4<f32>>(corners);
        let offset = bitcast<f32>(params.offset);
        let shrink = select(0.0, 0.499 * min(tame_threshold(), 1.0), is_ordinary);
        let inset = shrink * bitcast<vec2<f32>>(sides) - (1e-6 * (abs(p.xy) + abs(p.zw) + offset) + 1e-30);
        result.core = vec4(p.xy + inset, p.zw + offset - inset);
    }
    return result;
}
