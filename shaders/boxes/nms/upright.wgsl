// upright.wgsl: whether one upright box suppresses another, decided as on the CPU, and two ways to spare that work.
#import boxes/iou/ordinary, boxes/iou/upright, boxes/nms/state, common/exact

const BOX_COLUMNS = 4u;

// No IoU of ordinary boxes is outside 0 to 1, so this changes no verdict.
fn tame_threshold() -> f32 {
    return bitcast<f32>(exact_min(exact_max(params.iou_threshold, 0u), 0x40000000u));
}

// Both boxes must be finite. Plain floats decide when the answer clears their worst error, however they are fused.
fn suppresses(better: Ranked, worse: Ranked) -> bool {
    if (better.is_ordinary & worse.is_ordinary) != 0u {
        if passes_threshold(0u) {
            return true;
        }
        let excess = iou_excess(better.values, worse.values, tame_threshold());
        if abs(excess.x) > excess.y {
            return excess.x > 0.0;
        }
    }
    return passes_threshold(exact_iou(better.values, worse.values, vec2(better.extra, worse.extra)));
}

fn exact_sides(corners: vec4<u32>) -> vec2<u32> {
    return vec2(exact_extent(corners.x, corners.z), exact_extent(corners.y, corners.w));
}

fn sizes_of(record: Ranked) -> vec4<f32> {
    return sizes_between(record, bitcast<vec2<f32>>(exact_sides(record.values)));
}

// Sets `core`, which starts as NO_CORE, `extra` and `is_ordinary`.
//
// An IoU above t needs a common width above t times either box's width, and likewise in height. So the boxes still
// overlap after each loses t/2 of its size on every side: that is its core, widened here by more than any rounding.
fn with_core(record: Ranked) -> Ranked {
    var result = record;
    let corners = record.values;
    let magnitude = largest_magnitude(corners);
    if !is_finite(magnitude) {
        return result;
    }
    let sides = exact_sides(corners);
    result.extra = exact_mul(sides.x, sides.y);
    let area = result.extra & ~SIGN;
    let shortest = exact_min(sides.x, sides.y);
    let is_ordinary = magnitude < LARGEST_ORDINARY && exact_less(SMALLEST_ORDINARY, shortest);
    result.is_ordinary = u32(is_ordinary);

    if passes_threshold(0u) {
        // Two boxes without an area have no IoU, and a point overlaps all but another point.
        result.core = select(ENDLESS_CORE, vec4(0.0), area == 0u);
    } else if !exact_less(0u, shortest) || area == 0u || area >= INFINITY || !passes_threshold(ONE) {
        return result;
    } else if magnitude > LARGEST_WITH_CORE {
        result.core = ENDLESS_CORE;
    } else {
        let p = bitcast<vec4<f32>>(corners);
        let offset = bitcast<f32>(params.offset);
        let shrink = select(0.0, 0.499 * min(tame_threshold(), 1.0), is_ordinary);
        let inset = shrink * bitcast<vec2<f32>>(sides) - (1e-6 * (abs(p.xy) + abs(p.zw) + offset) + 1e-30);
        result.core = vec4(p.xy + inset, p.zw + offset - inset);
    }
    return result;
}
