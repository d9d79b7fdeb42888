// bound_nodes.wgsl: builds the next levels of the tree on those that are there.
#import points/tree/build

fn corner_at(at: u32) -> vec3<f32> {
    return bitcast<vec3<f32>>(vec3(nodes[at], nodes[at + 4u], nodes[at + 8u]));
}

fn bounds_at(node: u32) -> Bounds {
    var bounds = no_bounds();
    if exists(params.level - 1u, node) {
        for (var seat = 0u; seat < 4u; seat++) {
            let at = first_word(params.level - 1u, 4u * node + seat);
            bounds = joined(bounds, Bounds(corner_at(at), corner_at(at + 12u), nodes[at + 24u]));
        }
    }
    return bounds;
}
