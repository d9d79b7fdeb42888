// positions.wgsl: square distances, exactly as the CPU rounds them, and cheap bounds that spare most of that work.
//
// A distance is the bits of an f32, which order as it does. Flushing a subnormal coordinate changes none: it could only
// change a difference whose square is 0. Distances are far faster after `try_rounding`.
#import common/exact

// Plain arithmetic stays within this many steps of the exact distance, or else flushes a tiny one toward 0.
const SLACK = 32u;
// From 2^-60 to 2^120, no term has overflowed, and none that was flushed could have changed the sum.
const LEAST_SURE = 0x21800000u;
const MOST_SURE = 0x7b800000u;

// Four points.
struct Four {
    x: vec4<f32>,
    y: vec4<f32>,
    z: vec4<f32>,
}

fn are_finite(bits: vec3<u32>) -> bool {
    return is_finite(bits.x) && is_finite(bits.y) && is_finite(bits.z);
}

fn square_of_difference(a: f32, b: f32) -> u32 {
    let difference = exact_sub(bitcast<u32>(a), bitcast<u32>(b));
    return exact_mul(difference, difference);
}

fn by_floats(four: Four, point: vec3<f32>) -> vec4<u32> {
    let apart = Four(four.x - point.x, four.y - point.y, four.z - point.z);
    let across = unfused(unfused(apart.x * apart.x) + unfused(apart.y * apart.y));
    return bitcast<vec4<u32>>(across + unfused(apart.z * apart.z));
}

fn made_sure(distance: u32, a: vec3<f32>, b: vec3<f32>) -> u32 {
    if (rounds_to_nearest & (distance - LEAST_SURE < MOST_SURE - LEAST_SURE)) || all(a == b) {
        return distance;
    }
    let across = exact_add(square_of_difference(a.x, b.x), square_of_difference(a.y, b.y));
    return exact_add(across, square_of_difference(a.z, b.z));
}

fn square_distance(a: vec3<f32>, b: vec3<f32>) -> u32 {
    return made_sure(by_floats(Four(a.xxxx, a.yyyy, a.zzzz), b).x, a, b);
}

fn square_distances_of(four: Four, point: vec3<f32>) -> vec4<u32> {
    let found = by_floats(four, point);
    if rounds_to_nearest & all(found - LEAST_SURE < vec4(MOST_SURE - LEAST_SURE)) {
        return found;
    }
    return vec4(
        made_sure(found.x, vec3(four.x.x, four.y.x, four.z.x), point),
        made_sure(found.y, vec3(four.x.y, four.y.y, four.z.y), point),
        made_sure(found.z, vec3(four.x.z, four.y.z, four.z.z), point),
        made_sure(found.w, vec3(four.x.w, four.y.w, four.z.w), point),
    );
}

// It is never more than the exact distance.
fn least_square_distance(a: vec3<f32>, b: vec3<f32>) -> u32 {
    return max(bitcast<u32>(dot(a - b, a - b)), SLACK) - SLACK;
}

// It is true if any exact distance is less than `limit`, and seldom otherwise.
fn may_be_within(four: Four, point: vec3<f32>, limit: u32) -> bool {
    let apart = Four(four.x - point.x, four.y - point.y, four.z - point.z);
    let rough = bitcast<vec4<u32>>(fma(apart.x, apart.x, fma(apart.y, apart.y, apart.z * apart.z)));
    return min(min(rough.x, rough.y), min(rough.z, rough.w)) < limit + SLACK;
}

// It is never less than the exact distance of which this is the least.
fn most_square_distance(least: u32) -> u32 {
    return max(least + 2u * SLACK, LEAST_SURE);
}

// As rounding is monotonic, no other point of the box has a lower exact distance.
fn nearest_within(low: vec3<f32>, high: vec3<f32>, point: vec3<f32>) -> vec3<f32> {
    return min(max(point, low), high);
}
