// trigonometry.wgsl: sine and cosine to about 1e-7 for any finite angle. WGSL's own may be off by 5e-4, or worse past pi.
//
// Angles are first turned into turns: a u32 in which 2^32 is the full circle. Their differences are then exact.

// 32 bits of 1 / (2 pi), from the `first`th after the binary point on. Those before the point are zeros.
fn inverse_tau_bits(first: i32) -> u32 {
    var words = array(0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u);
    let at = u32(max(first + 32, 0));
    return (words[at / 32u] << (at % 32u)) | ((words[at / 32u + 1u] >> 1u) >> (31u - at % 32u));
}

// `radians` is the bits of a finite f32. Bits of the product that make whole turns are never computed.
fn turns_of(radians: u32) -> u32 {
    let significand = (radians & 0x7fffffu) | 0x800000u;
    let exponent = i32((radians >> 23u) & 0xffu) - 150;
    let low = inverse_tau_bits(exponent + 32);
    let halves = vec2(significand >> 16u, significand & 0xffffu);
    let middle = ((halves.x * (low & 0xffffu)) >> 1u) + ((halves.y * (low >> 16u)) >> 1u);
    let turns = significand * inverse_tau_bits(exponent) + halves.x * (low >> 16u) + ((middle + 0x4000u) >> 15u);
    return select(turns, 0u - turns, radians >= 0x80000000u);
}

// The cosine (x) and sine (y).
fn direction_of(turns: u32) -> vec2<f32> {
    let quarter = (turns + 0x20000000u) >> 30u;
    let angle = f32(bitcast<i32>(turns - (quarter << 30u))) * (6.283185307179586 / 4294967296.0);
    let s = angle * angle;
    // Taylor series, on at most an eighth of a turn.
    let cosine = 1.0 + s * (-1.0 / 2.0 + s * (1.0 / 24.0 + s * (-1.0 / 720.0 + s * (1.0 / 40320.0 - s / 3628800.0))));
    let sine = angle + angle * s * (-1.0 / 6.0 + s * (1.0 / 120.0 + s * (-1.0 / 5040.0 + s / 362880.0)));
    let turned = select(vec2(cosine, sine), vec2(-sine, cosine), (quarter & 1u) != 0u);
    return select(turned, -turned, quarter >= 2u);
}

// Turns a point from +x toward +y, by the angle of `direction`.
fn turn(point: vec2<f32>, direction: vec2<f32>) -> vec2<f32> {
    return point.x * direction + point.y * vec2(-direction.y, direction.x);
}

fn turn_back(point: vec2<f32>, direction: vec2<f32>) -> vec2<f32> {
    return turn(point, vec2(direction.x, -direction.y));
}

// Half the sides of the upright box around a turned one with these half sides.
fn turned_reach(half_sides: vec2<f32>, direction: vec2<f32>) -> vec2<f32> {
    return half_sides.x * abs(direction) + half_sides.y * abs(direction.yx);
}
