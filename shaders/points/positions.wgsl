// positions.wgsl: square distances, exactly as the CPU rounds them, and cheap bounds that spare most of that work.
//
// A distance is the bits of an f32, which order as it does. Flushing a subnormal coordinate changes none: it could only
// change a difference whose square is 0.
#import common/exact

// Plain arithmetic stays within this many steps of the exact distance, or else flushes a tiny one toward 0.
const SLACK = 32u;

fn are_finite(bits: vec3<u32>) -> bool {
    return is_finite(bits.x) && is_finite(bits.y) && is_finite(bits.z);
}

fn square_of_difference(a: f32, b: f32) -> u32 {
    let difference = exact_sub(bitcast<u32>(a), bitcast<u32>(b));
    return exact_mul(difference, difference);
}

fn square_distance(a: vec3<f32>, b: vec3<f32>) -> u32 {
    let across = exact_add(square_of_difference(a.x, b.x), square_of_difference(a.y, b.y));
    return exact_add(across, square_of_difference(a.z, b.z));
}

// It is never more than the exact distance.
fn least_square_distance(a: vec3<f32>, b: vec3<f32>) -> u32 {
    return max(bitcast<u32>(dot(a - b, a - b)), SLACK) - SLACK;
}

// It is never less than the exact distance of which this is the least. The floor is 2^-60.
fn most_square_distance(least: u32) -> u32 {
    return max(least + 2u * SLACK, 0x21800000u);
}

// As rounding is monotonic, no other point of the box has a lower exact distance.
fn nearest_within(low: vec3<f32>, high: vec3<f32>, point: vec3<f32>) -> vec3<f32> {
    return min(max(point, low), high);
}
