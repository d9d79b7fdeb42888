// rotated.wgsl: the overlap of rotated boxes.
//
// In the smaller box's own frame, the common area is the integral of x dy around the other box with every point first
// clamped into the smaller one. That has no cases to tell apart, so shared edges and near misses need no care.
#import common/exact, common/trigonometry

// 1e-14.
const SMALLEST_AREA = 0x283424dcu;

struct Rotated {
    // The bits of cx, cy, w and h, with the sides made positive.
    shape: vec4<u32>,
    turns: u32,
    is_finite: bool,
    has_area: bool,
}

fn rotated_box(values: vec4<u32>, angle: u32) -> Rotated {
    let finite = all((values & vec4(INFINITY)) != vec4(INFINITY)) && is_finite(angle);
    let has_area = finite && !exact_less(exact_mul(values.z, values.w), SMALLEST_AREA);
    return Rotated(vec4(values.xy, values.zw & vec2(~SIGN)), turns_of(select(0u, angle, finite)), finite, has_area);
}

// The mean of x, clamped to within `reach` of 0, as it goes evenly from `a` to `b`.
fn clamped_mean(a: f32, b: f32, reach: f32) -> f32 {
    let ends = vec2(min(a, b), max(a, b));
    let inside = clamp(ends, vec2(-reach), vec2(reach));
    let lengths = vec3(min(ends.y, -reach) - min(ends.x, -reach), inside.y - inside.x, max(ends.y, reach) - max(ends.x, reach));
    let total = lengths.x + lengths.y + lengths.z;
    if total < 1e-30 {
        return inside.x;
    }
    return dot(lengths / total, vec3(-reach, 0.5 * (inside.x + inside.y), reach));
}

fn edge_integral(start: vec2<f32>, end: vec2<f32>, reach: vec2<f32>) -> f32 {
    let ys = clamp(vec2(start.y, end.y), vec2(-reach.y), vec2(reach.y));
    if abs(ys.y - ys.x) < 1e-30 {
        return 0.0;
    }
    let xs = start.x + (end.x - start.x) * clamp((ys - start.y) / (end.y - start.y), vec2(0.0), vec2(1.0));
    return (ys.y - ys.x) * clamped_mean(xs.x, xs.y, reach.x);
}

// Half sides and the offset between the centres, in one unit.
fn common_area(frame: vec2<f32>, frame_turns: u32, other: vec2<f32>, other_turns: u32, offset: vec2<f32>) -> f32 {
    let centre = turn_back(offset, direction_of(frame_turns));
    let direction = direction_of(other_turns - frame_turns);
    // The integral would come to a rounding error; boxes that lie apart must give 0.
    if any(abs(centre) >= frame + turned_reach(other, direction))
        || any(abs(turn_back(centre, direction)) >= other + turned_reach(frame, direction)) {
        return 0.0;
    }
    let p = turn(other, direction);
    let q = turn(vec2(-other.x, other.y), direction);
    return edge_integral(centre + p, centre + q, frame) + edge_integral(centre + q, centre - p, frame)
        + edge_integral(centre - p, centre - q, frame) + edge_integral(centre - q, centre + p, frame);
}

// The IoU (x) and the common area (y) of two boxes that have an area.
fn overlap_of(a: Rotated, b: Rotated) -> vec2<f32> {
    // In units of about the longest side, nothing overflows.
    let exponent = clamp(max(max(a.shape.z, a.shape.w), max(b.shape.z, b.shape.w)) >> 23u, 2u, 252u);
    let unit = bitcast<f32>(exponent << 23u);
    let per_unit = bitcast<f32>((254u - exponent) << 23u);
    let half_offset = 0.5 * bitcast<vec2<f32>>(b.shape.xy) - 0.5 * bitcast<vec2<f32>>(a.shape.xy);
    let sides = vec4(bitcast<vec2<f32>>(a.shape.zw), bitcast<vec2<f32>>(b.shape.zw));
    if any(abs(half_offset) > vec2(max(max(sides.x, sides.y), max(sides.z, sides.w)))) {
        return vec2(0.0);
    }
    let halves = sides * per_unit * 0.5;
    let areas = 4.0 * halves.xz * halves.yw;
    let a_is_frame = areas.x <= areas.y;
    let ordered_halves = select(halves.zwxy, halves, a_is_frame);
    let turns = select(vec2(b.turns, a.turns), vec2(a.turns, b.turns), a_is_frame);
    let offset = half_offset * per_unit * select(-2.0, 2.0, a_is_frame);
    let both = clamp(common_area(ordered_halves.xy, turns.x, ordered_halves.zw, turns.y, offset), 0.0, min(areas.x, areas.y));
    if both <= 0.0 {
        return vec2(0.0);
    }
    let either = max(areas.x, areas.y) + (min(areas.x, areas.y) - both);
    return vec2(select(min(both / either, 1.0), 1.0, both >= either), both * unit * unit);
}
