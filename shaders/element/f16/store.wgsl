// store.wgsl: a kernel's output, held as f16.
enable f16;

var<storage, read_write> output: array<f16>;

// A finite value past the largest f16 may convert to that or to an infinity, so the choice is made here.
fn store(index: u32, value: f32) {
    let bits = bitcast<u32>(value);
    let overflows = (bits & 0x7fffffffu) >= 0x477ff000u && is_finite(bits);
    output[index] = f16(bitcast<f32>(select(bits, (bits & 0x80000000u) | 0x7f800000u, overflows)));
}
