// ball.wgsl: the client of a search of the tree for the lowest rows in a ball.
#import points/ball_query/reach, points/search/asks, points/search/rows_alone, points/tree/of_points

override QUADS: u32; // 1, 4, 8

fn least_measures(ask: Ask, node: Node) -> vec4<u32> {
    return select(vec4(NONE), vec4(0u), least_square_distances(ask.point, node) < vec4(params.outside));
}

fn measure_of(ask: Ask, bounds: Bounds, least: u32, is_item: bool) -> u32 {
    if is_item && params.has_cells != 0u && !is_in_reach(ask, bounds.row) {
        return NONE;
    }
    let rough = least_square_distance(ask.point, nearest_within(bounds.low, bounds.high, ask.point));
    if most_square_distance(rough) >= params.outside && square_distance_to(ask.point, bounds) >= params.outside {
        return NONE;
    }
    return 0u;
}
