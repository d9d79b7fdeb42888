// load.wgsl: features held as f16, two to a u32, on a device without the type. See f32/load.wgsl.

alias Word = u32;
alias Quad = vec2<u32>;

fn word_of(index: u32) -> u32 {
    return index >> 1u;
}

fn widen(word: Word, index: u32) -> f32 {
    return unpack2x16float(word >> ((index & 1u) * 16u)).x;
}

fn widen_quad(quad: Quad) -> vec4<f32> {
    return vec4(unpack2x16float(quad.x), unpack2x16float(quad.y));
}
