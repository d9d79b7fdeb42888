// f16.wgsl: features held as f16, on a device that has the type. See f32.wgsl.
enable f16;

alias Word = f16;
alias Quad = vec4<f16>;
alias OutputWord = f16;

fn word_of(index: u32) -> u32 {
    return index;
}

fn widen(word: Word, index: u32) -> f32 {
    return f32(word);
}

fn widen_quad(quad: Quad) -> vec4<f32> {
    return vec4<f32>(quad);
}

// A finite value past the largest f16 may convert to that or to an infinity, so the choice is made here.
fn store(index: u32, value: f32) {
    let bits = bitcast<u32>(value);
    let overflows = (bits & 0x7fffffffu) >= 0x477ff000u && is_finite(bits);
    output[index] = f16(bitcast<f32>(select(bits, (bits & 0x80000000u) | 0x7f800000u, overflows)));
}
