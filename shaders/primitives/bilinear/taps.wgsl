// taps.wgsl: the two pixels along one axis that a bilinear sample reads. Whole positions are their centres.

struct TapPair {
    // In elements of the features. A lone tap is paired with itself at weight 0.
    offsets: vec2<u32>,
    weights: vec2<f32>,
}

// Of the pixel at or below a position, and of the next.
fn weights_around(at: f32) -> vec2<f32> {
    let fraction = at - floor(at);
    return vec2(1.0 - fraction, fraction);
}

// `at` must be from 0 to the last of `size` pixels, which lie `stride` elements apart.
fn pair_around(at: f32, size: u32, stride: u32) -> TapPair {
    let below = min(u32(at), size - 1u);
    let fraction = at - f32(below);
    return TapPair(vec2(below, min(below + u32(fraction > 0.0), size - 1u)) * stride, vec2(1.0 - fraction, fraction));
}

// The weight that samples at four positions give one pixel: what a backward pass gathers.
fn nearness(positions: vec4<f32>, pixel: u32) -> vec4<f32> {
    return max(1.0 - abs(positions - f32(pixel)), vec4(0.0));
}
