// load.wgsl: features held as f16, on a device that has the type. See f32/load.wgsl.
enable f16;

alias Word = f16;
alias Quad = vec4<f16>;

fn word_of(index: u32) -> u32 {
    return index;
}

fn widen(word: Word, index: u32) -> f32 {
    return f32(word);
}

fn widen_quad(quad: Quad) -> vec4<f32> {
    return vec4<f32>(quad);
}
