// bound_boxes.wgsl: builds the first levels of a tree of turned boxes.
#import points/boxes/frame, points/tree/build

var<storage, read> frames: array<Frame>;
var<storage, read> order: array<vec2<u32>>;

// What has overflowed becomes the largest float of its sign.
fn saturated(corner: vec3<f32>) -> vec3<f32> {
    let bits = bitcast<vec3<u32>>(corner);
    return bitcast<vec3<f32>>((bits & vec3(SIGN)) | min(bits & vec3(~SIGN), vec3(LARGEST)));
}

fn bounds_at(place: u32) -> Bounds {
    if place >= params.items {
        return no_bounds();
    }
    let row = order[place].y;
    let frame = frames[row];
    if any(frame.half_sides == vec2(0u)) {
        return no_bounds();
    }
    let half_sides = saturated(bitcast<vec3<f32>>(vec3(frame.half_sides, frame.half_height)));
    // They are a little too large, for the sake of rounding.
    let spare = dot(half_sides, vec3(1e-5)) + 1e-37;
    let reach = vec3(turned_reach(half_sides.xy, frame.direction), half_sides.z) + spare;
    return Bounds(saturated(frame.centre - reach), saturated(frame.centre + reach), row);
}
