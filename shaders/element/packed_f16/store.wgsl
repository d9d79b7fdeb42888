// store.wgsl: a kernel's output, held as packed f16.

var<storage, read_write> output: array<atomic<u32>>;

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
