// bound_points.wgsl: builds the first levels of a tree of points, and what stands for its level 0: see of_points.wgsl.
#import points/positions, points/tree/build

var<storage, read> points: array<u32>;
var<storage, read_write> order: array<vec2<u32>>;
var<storage, read_write> quads: array<f32>;

fn bounds_at(place: u32) -> Bounds {
    var bounds = no_bounds();
    if place < params.items {
        let row = order[place].y;
        let bits = vec3(points[3u * row], points[3u * row + 1u], points[3u * row + 2u]);
        if are_finite(bits) {
            bounds = Bounds(bitcast<vec3<f32>>(bits), bitcast<vec3<f32>>(bits), row);
        } else {
            order[place].y = NONE;
        }
    }
    if exists(0u, place / 4u) {
        let at = 12u * (place / 4u) + place % 4u;
        quads[at] = bounds.low.x;
        quads[at + 4u] = bounds.low.y;
        quads[at + 8u] = bounds.low.z;
    }
    return bounds;
}
