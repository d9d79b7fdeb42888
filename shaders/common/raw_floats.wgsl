// raw_floats.wgsl: reads f32 or f16 from an `array<u32>`, for kernels whose buffers differ in element type.
//
// Element i is `float_in(buffer[word_at(i, is_half)], i, is_half)`.

// Whether the op's own tensors hold f16.
override HALF: bool;

fn word_at(index: u32, is_half: bool) -> u32 {
    return index >> u32(is_half);
}

fn float_in(word: u32, index: u32, is_half: bool) -> f32 {
    if is_half {
        return unpack2x16float(word >> ((index & 1u) * 16u)).x;
    }
    return bitcast<f32>(word);
}
