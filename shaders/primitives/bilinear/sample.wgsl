// sample.wgsl: a bilinear sample of four channels. The client supplies `load_quad(planes, offset)`.
#import primitives/bilinear/taps

// The four pixels that a pair of rows and a pair of columns name, weighted and added.
fn weigh_pixels(planes: vec4<u32>, y: TapPair, x: TapPair) -> vec4<f32> {
    let has_right = x.offsets.y != x.offsets.x;
    let has_lower = y.offsets.y != y.offsets.x;
    let upper_left = load_quad(planes, y.offsets.x + x.offsets.x);
    var upper_right = vec4(0.0);
    var lower_left = vec4(0.0);
    var lower_right = vec4(0.0);
    if has_right {
        upper_right = load_quad(planes, y.offsets.x + x.offsets.y);
    }
    if has_lower {
        lower_left = load_quad(planes, y.offsets.y + x.offsets.x);
    }
    if has_right & has_lower {
        lower_right = load_quad(planes, y.offsets.y + x.offsets.y);
    }
    let weights = y.weights.xxyy * x.weights.xyxy;
    return weights.x * upper_left + weights.y * upper_right + weights.z * lower_left + weights.w * lower_right;
}

fn between(a: vec4<f32>, b: vec4<f32>, fraction: f32) -> vec4<f32> {
    return a + fraction * (b - a);
}

// The same in a form that gives every sample of a flat region the same value.
fn interpolate(planes: vec4<u32>, y: TapPair, x: TapPair) -> vec4<f32> {
    let at = y.offsets.xxyy + x.offsets.xyxy;
    let upper = between(load_quad(planes, at.x), load_quad(planes, at.y), x.weights.y);
    return between(upper, between(load_quad(planes, at.z), load_quad(planes, at.w), x.weights.y), y.weights.y);
}
