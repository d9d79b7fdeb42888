// of_points.wgsl: a tree of points, as a search reads it. On level 0 the points themselves stand for their bounds.
#import points/positions, points/tree/nodes

var<storage, read> nodes: array<Node>;
// Two entries of the sort in each. A point that is not finite has the row NONE.
var<storage, read> order: array<vec4<u32>>;
// For each four points: their x, their y, and their z.
var<storage, read> quads: array<vec4<f32>>;

// Seats past the last item may have any row.
fn node_at(level: u32, node: u32) -> Node {
    if level > 0u {
        return nodes[address_of(level, node)];
    }
    let x = quads[3u * node];
    let y = quads[3u * node + 1u];
    let z = quads[3u * node + 2u];
    let rows = vec4(order[2u * node].yw, order[min(2u * node + 1u, (params.items - 1u) / 2u)].yw);
    return Node(x, y, z, x, y, z, rows);
}

fn least_to_seat(point: vec3<f32>, node: Node, seat: u32) -> u32 {
    let bounds = in_seat(node, seat);
    return least_square_distance(point, nearest_within(bounds.low, bounds.high, point));
}

fn least_square_distances(point: vec3<f32>, node: Node) -> vec4<u32> {
    let first = vec2(least_to_seat(point, node, 0u), least_to_seat(point, node, 1u));
    return vec4(first, least_to_seat(point, node, 2u), least_to_seat(point, node, 3u));
}

fn square_distance_to(point: vec3<f32>, bounds: Bounds) -> u32 {
    return square_distance(point, nearest_within(bounds.low, bounds.high, point));
}
