// frame.wgsl: a turned box, ready for testing points.
#import common/trigonometry, points/positions

// The sizes are bits, as they may be infinite. A box that can hold nothing has the half sides 0.
struct Frame {
    centre: vec3<f32>,
    half_height: u32,
    // With the margin.
    half_sides: vec2<u32>,
    direction: vec2<f32>,
}

// Where a point lies along the box's own axes.
fn place_in(frame: Frame, point: vec3<f32>) -> vec3<u32> {
    let offset = point - frame.centre;
    return bitcast<vec3<u32>>(vec3(turn_back(offset.xy, frame.direction), offset.z));
}

// The point must be finite. As bits, the NaN that an overflow makes is larger than any size.
fn holds(frame: Frame, point: vec3<f32>) -> bool {
    let place = place_in(frame, point) & vec3(~SIGN);
    return all(place.xy < frame.half_sides) && place.z <= frame.half_height;
}
