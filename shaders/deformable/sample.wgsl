// sample.wgsl: one bilinear sample. Its four cells are in the order upper left, upper right, lower left, lower right.
#import deformable/maps

struct Sample {
    // The upper left cell. Off the map it wraps round, and still leads to the others.
    cell: u32,
    width: u32,
    fraction: vec2<f32>,
    // 1 for each cell that is on the map. A sample that is outside has none.
    on_map: vec4<u32>,
    // What it is multiplied by: 0 if it is outside.
    scale: f32,
}

// The floats with these bits. One that is huge or not finite becomes a finite one that lies outside any map.
fn tamed(bits: vec2<u32>) -> vec2<f32> {
    return bitcast<vec2<f32>>(select(bits, vec2(0xcc800000u), (bits & vec2(0x7fffffffu)) > vec2(0x4c800000u)));
}

fn sample_at(position: vec2<f32>, level: Level, scale: f32, includes_minus_one: bool) -> Sample {
    let is_past_start = all(position > vec2(-1.0)) | (includes_minus_one & all(position >= vec2(-1.0)));
    let is_inside = is_past_start & all(position < vec2<f32>(level.size));
    let at = select(vec2(0.0), position, is_inside);
    let next = vec2<u32>(floor(at) + 1.0);
    let has = vec4(vec2<u32>(next > vec2(0u)), vec2<u32>(next < level.size)) * u32(is_inside);
    let cell = level.first_cell + (next.y - 1u) * level.size.x + next.x - 1u;
    return Sample(cell, level.size.x, at - floor(at), has.xzxz & has.yyww, select(0.0, scale, is_inside));
}

// They are 0 off the map.
fn weights_of(sample: Sample) -> vec4<f32> {
    let sides = vec4(1.0 - sample.fraction, sample.fraction);
    return sides.xzxz * sides.yyww * vec4<f32>(sample.on_map);
}
