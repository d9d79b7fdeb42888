// packed_f16.wgsl: features held as f16, two to a u32, on a device without the type. See f32.wgsl.

alias Word = u32;
alias Quad = vec2<u32>;
alias OutputWord = atomic<u32>;

fn word_of(index: u32) -> u32 {
    return index >> 1u;
}

fn widen(word: Word, index: u32) -> f32 {
    return unpack2x16float(word >> ((index & 1u) * 16u)).x;
}

fn widen_quad(quad: Quad) -> vec4<f32> {
    return vec4(unpack2x16float(quad.x), unpack2x16float(quad.y));
}

// `pack2x16float` is unspecified past the largest f16, so infinities and NaN are made from bits.
fn f16_bits(value: f32) -> u32 {
    let bits = bitcast<u32>(value);
    let beyond = ((bits >> 16u) & 0x8000u) | select(0x7c00u, 0x7e00u, is_nan(bits));
    let within = pack2x16float(vec2(clamp(value, -65504.0, 65504.0), 0.0));
    return select(within, beyond, (bits & 0x7fffffffu) >= 0x477ff000u);
}

// Another invocation may own the other half of the word, so only this half is cleared and set.
fn store(index: u32, value: f32) {
    let shift = (index & 1u) * 16u;
    atomicAnd(&output[index >> 1u], ~(0xffffu << shift));
    atomicOr(&output[index >> 1u], f16_bits(value) << shift);
}
