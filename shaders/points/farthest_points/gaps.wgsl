// gaps.wgsl: a point's gap is its least square distance to the picks so far.
#import points/positions

var<storage, read> points: array<u32>;

fn bits_at(row: u32) -> vec3<u32> {
    return vec3(points[3u * row], points[3u * row + 1u], points[3u * row + 2u]);
}

fn point_at(row: u32) -> vec3<f32> {
    return bitcast<vec3<f32>>(bits_at(row));
}

fn is_candidate(bits: vec3<u32>) -> bool {
    let least = params.min_square_norm;
    return are_finite(bits) && (least == 0u || square_distance(bitcast<vec3<f32>>(bits), vec3(0.0)) >= least);
}

fn lowered(gap: u32, point: vec3<f32>, pick: vec3<f32>) -> u32 {
    if least_square_distance(point, pick) < gap {
        return min(gap, square_distance(point, pick));
    }
    return gap;
}
