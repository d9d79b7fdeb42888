// exact.wgsl: f32 arithmetic on bit patterns, rounded to nearest even like a CPU's.
//
// WGSL lets a compiler fuse and reorder operations, flush subnormals and divide inexactly. Where a decision hangs on
// the last bit, kernels use these functions. None has a loop. A NaN result has no particular payload.

const SIGN = 0x80000000u;
const INFINITY = 0x7f800000u;
const NAN = 0x7fc00000u;
const ONE = 0x3f800000u;
const HALF = 0x3f000000u;

// A finite, nonzero magnitude: significand * 2^(exponent - 150), with the significand's bit 23 set.
struct Unpacked {
    significand: u32,
    exponent: i32,
}

fn unpack_magnitude(magnitude: u32) -> Unpacked {
    if magnitude >= 0x800000u {
        return Unpacked((magnitude & 0x7fffffu) | 0x800000u, i32(magnitude >> 23u));
    }
    let shift = 23u - firstLeadingBit(magnitude);
    return Unpacked(magnitude << shift, 1 - i32(shift));
}

// Shifts right, and sets the lowest bit if any set bit falls off.
fn shift_sticky(value: u32, shift: u32) -> u32 {
    let kept = value >> min(shift, 31u);
    return kept | u32(kept << min(shift, 31u) != value);
}

// The f32 nearest to digits * 2^(exponent - 150), where 0 < digits < 2^31.
fn round_to_f32(sign: u32, digits: u32, exponent: i32) -> u32 {
    let top = firstLeadingBit(digits);
    let biased = exponent + i32(top) - 23;
    if biased >= 255 {
        return sign | INFINITY;
    }
    // Seven bits lie below the last place.
    let wide = shift_sticky(digits << (30u - top), u32(max(1 - biased, 0)));
    let rounded = (wide + 0x3fu + ((wide >> 7u) & 1u)) >> 7u;
    // The leading bit, and any carry from rounding, add into the exponent.
    return sign | ((u32(max(biased - 1, 0)) << 23u) + rounded);
}

fn exact_add(a: u32, b: u32) -> u32 {
    let a_is_larger = (a & ~SIGN) >= (b & ~SIGN);
    let larger = select(b, a, a_is_larger);
    let smaller = select(a, b, a_is_larger);
    if (a ^ b) == SIGN {
        return select(NAN, 0u, is_finite(a));
    }
    if !is_finite(larger) || (smaller & ~SIGN) == 0u {
        return larger;
    }
    let x = unpack_magnitude(larger & ~SIGN);
    let y = unpack_magnitude(smaller & ~SIGN);
    let high = x.significand << 6u;
    let low = shift_sticky(y.significand << 6u, u32(x.exponent - y.exponent));
    return round_to_f32(larger & SIGN, select(high + low, high - low, (a ^ b) >= SIGN), x.exponent - 6);
}

fn exact_sub(a: u32, b: u32) -> u32 {
    return exact_add(a, b ^ SIGN);
}

fn exact_mul(a: u32, b: u32) -> u32 {
    let sign = (a ^ b) & SIGN;
    let larger = max(a & ~SIGN, b & ~SIGN);
    let smaller = min(a & ~SIGN, b & ~SIGN);
    if larger >= INFINITY {
        return select(sign | larger, NAN, smaller == 0u);
    }
    if smaller == 0u {
        return sign;
    }
    let x = unpack_magnitude(larger);
    let y = unpack_magnitude(smaller);
    // The 48-bit product, from 12-bit halves.
    let p = vec2(x.significand >> 12u, x.significand & 0xfffu);
    let q = vec2(y.significand >> 12u, y.significand & 0xfffu);
    let middle = p.x * q.y + p.y * q.x;
    let low = p.y * q.y + ((middle & 0xfffu) << 12u);
    let high = p.x * q.x + (middle >> 12u);
    return round_to_f32(sign, (high << 6u) + shift_sticky(low, 18u), x.exponent + y.exponent - 132);
}

fn exact_div(a: u32, b: u32) -> u32 {
    let sign = (a ^ b) & SIGN;
    let top = a & ~SIGN;
    let bottom = b & ~SIGN;
    if max(top, bottom) > INFINITY || (top == bottom && (top == 0u || top == INFINITY)) {
        return NAN;
    }
    if top == INFINITY || bottom == 0u {
        return sign | INFINITY;
    }
    if top == 0u || bottom == INFINITY {
        return sign;
    }
    let x = unpack_magnitude(top);
    let y = unpack_magnitude(bottom);
    // The device's quotient, scaled by 2^26, is within 32 of the true one. From 64 below it, the remainder fits a u32.
    let guess = u32(f32(x.significand) / f32(y.significand) * 67108864.0) - 64u;
    let remainder = (x.significand << 26u) - guess * y.significand;
    let steps = remainder / y.significand;
    let digits = ((guess + steps) << 1u) | u32(steps * y.significand != remainder);
    return round_to_f32(sign, digits, x.exponent - y.exponent + 123);
}

// `count` must be below 2^31.
fn exact_from(count: u32) -> u32 {
    if count <= 0x1000000u {
        return bitcast<u32>(f32(count));
    }
    return round_to_f32(0u, count, 150);
}

// Neither operand of these three may be NaN.
fn exact_less(a: u32, b: u32) -> bool {
    return ordered(a) < ordered(b);
}

fn exact_min(a: u32, b: u32) -> u32 {
    return select(a, b, exact_less(b, a));
}

fn exact_max(a: u32, b: u32) -> u32 {
    return select(a, b, exact_less(a, b));
}

// A far faster way for sums and products of normal numbers, where the adapter rounds them as a CPU does.
var<private> hidden_zero: u32;
var<private> rounds_to_nearest: bool;

// No compiler can fuse or reorder across this, as it cannot know that the bits stay as they are.
fn unfused(values: vec4<f32>) -> vec4<f32> {
    return bitcast<vec4<f32>>(bitcast<vec4<u32>>(values) ^ vec4(hidden_zero));
}

// Sets `rounds_to_nearest`, by a tie each way for both operations. `zero` must come from a buffer.
fn try_rounding(zero: u32) {
    hidden_zero = zero;
    let near_one = unfused(bitcast<vec4<f32>>(ONE + vec4(0u, 1u, 1u, 3u)));
    let results = vec4(near_one.xy + bitcast<f32>(0x33800000u), near_one.zw * 1.5);
    rounds_to_nearest = all(bitcast<vec4<u32>>(unfused(results)) == ONE + vec4(0u, 2u, 0x400002u, 0x400004u));
}
