// rotated.wgsl: whether one rotated box suppresses another. Its core is the upright box around it.
#import boxes/iou/ordinary, boxes/iou/rotated, boxes/nms/state, common/exact, common/trigonometry

const BOX_COLUMNS = 5u;

// A box without an area gets here only if an IoU of 0 passes the threshold.
fn suppresses(better: Ranked, worse: Ranked) -> bool {
    if passes_threshold(0u) {
        return true;
    }
    let overlap = overlap_of(Rotated(better.values, better.extra, true, true), Rotated(worse.values, worse.extra, true, true));
    return passes_threshold(bitcast<u32>(overlap.x));
}

// The sides say little about a turned box, but no IoU is above the ratio of the areas.
fn sizes_of(record: Ranked) -> vec4<f32> {
    return sizes_between(record, vec2(bitcast<f32>(record.values.z) * bitcast<f32>(record.values.w)));
}

fn with_core(record: Ranked) -> Ranked {
    let rotated = rotated_box(record.values, record.extra);
    var result = record;
    result.values = rotated.shape;
    result.extra = rotated.turns;
    let magnitudes = rotated.shape & vec4(~SIGN);
    if !passes_threshold(ONE) {
        return result;
    }
    if (rotated.is_finite && passes_threshold(0u)) || (rotated.has_area && any(magnitudes > vec4(LARGEST_WITH_CORE))) {
        result.core = ENDLESS_CORE;
    } else if rotated.has_area {
        let shape = bitcast<vec4<f32>>(rotated.shape);
        let slack = 1e-6 * (abs(shape.xy) + shape.z + shape.w);
        let reach = turned_reach(0.5 * shape.zw, direction_of(rotated.turns)) + slack;
        result.core = vec4(shape.xy - reach, shape.xy + reach);
        result.is_ordinary = u32(all(magnitudes < vec4(LARGEST_ORDINARY)));
    }
    return result;
}
