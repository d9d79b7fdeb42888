// load.wgsl: features held as f32. The folders beside this one offer the same types and functions.
//
// Element i of `buffer: array<Word>` is `widen(buffer[word_of(i)], i)`. A `Quad` is four elements in one load.

alias Word = f32;
alias Quad = vec4<f32>;

fn word_of(index: u32) -> u32 {
    return index;
}

fn widen(word: Word, index: u32) -> f32 {
    return word;
}

fn widen_quad(quad: Quad) -> vec4<f32> {
    return quad;
}
