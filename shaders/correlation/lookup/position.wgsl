// position.wgsl: where a pixel's window lies.

// The x and y with these bits, made safe to compute with. A non-finite pair moves far from every plane. Tiny values
// become zero, so that no level's scaling can underflow and every kernel finds the same cell.
fn position_of(bits: vec2<u32>) -> vec2<f32> {
    if !is_finite(bits.x) || !is_finite(bits.y) {
        return vec2(1e38);
    }
    return bitcast<vec2<f32>>(select(bits, vec2(0u), (bits & vec2(0x7f800000u)) < vec2(0x20000000u)));
}

// A position in the cells of a level. A huge one stops where no window reaches a plane.
fn at_level(position: vec2<f32>, level: u32) -> vec2<f32> {
    const FAR = 16777216.0;
    return clamp(position * bitcast<f32>((127u - level) << 23u), vec2(-FAR), vec2(FAR));
}

// The first cell that the window around `centre` touches.
fn corner_of(centre: vec2<f32>) -> vec2<i32> {
    return vec2<i32>(floor(centre)) - i32(params.radius);
}

// The cells that a window touches along each axis.
fn span() -> u32 {
    return 2u * params.radius + 2u;
}
