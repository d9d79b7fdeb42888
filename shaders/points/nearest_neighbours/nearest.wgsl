// nearest.wgsl: the client of a search of the tree for the nearest points.
#import points/nearest_neighbours/distances, points/search/asks, points/tree/of_points

fn least_measures(ask: Ask, node: Node) -> vec4<u32> {
    return least_square_distances(ask.point, node);
}

// A node's exact distance matters only near a tie, where it lets the rows decide: among many equal points, for one.
fn measure_of(ask: Ask, bounds: Bounds, least: u32, is_item: bool) -> u32 {
    if is_item || most_square_distance(least) >= worst_key().x {
        return square_distance_to(ask.point, bounds);
    }
    return least;
}
