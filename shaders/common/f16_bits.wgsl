// f16_bits.wgsl: the one way from f32 to f16. Some drivers' own rounds toward zero, which also hides an overflow.

// The bits of the nearest f16, with ties to even.
fn f16_bits(value: f32) -> u32 {
    let bits = bitcast<u32>(value);
    let magnitude = bits & 0x7fffffffu;
    // A carry runs on into the exponent, and from the largest f16 to infinity.
    let normal = min((magnitude - 0x37fff001u + ((magnitude >> 13u) & 1u)) >> 13u, 0x7c00u);
    let subnormal = u32(round(bitcast<f32>(min(magnitude, 0x38800000u)) * 16777216.0));
    return ((bits >> 16u) & 0x8000u) | select(select(normal, subnormal, magnitude < 0x38800000u), 0x7e00u, is_nan(bits));
}
