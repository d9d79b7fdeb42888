// nearest.wgsl: the client of a search for the nearest points. The measure is the square distance.
#import points/search/asks, points/tree/of_points

override QUADS: u32; // 1, 4

const WORST_MEASURE = INFINITY;

var<storage, read_write> square_distances: array<u32>;

fn stored_measure(at: u32) -> u32 {
    return square_distances[at];
}

fn store_measure(at: u32, measure: u32) {
    square_distances[at] = measure;
}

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
