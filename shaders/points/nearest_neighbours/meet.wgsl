// meet.wgsl: the client of meet_all.wgsl for the nearest points. One list holds all that a query wants.
#import points/nearest_neighbours/distances, points/search/list, points/search/staged_points

fn begin(query: u32, ask: Ask, rows: vec2<u32>, thread: u32) {
    fetch(rows, thread);
    start_list(query, 4u * QUADS - params.width);
}

fn offer_if_better(key: vec2<u32>) {
    if key.y != NONE && is_before(key, worst_key()) {
        offer(key);
    }
}

fn meet_quad(query: u32, ask: Ask, quad: Quad) {
    let distances = square_distances_of(quad.points, ask.point);
    offer_if_better(vec2(distances.x, quad.rows.x));
    offer_if_better(vec2(distances.y, quad.rows.y));
    offer_if_better(vec2(distances.z, quad.rows.z));
    offer_if_better(vec2(distances.w, quad.rows.w));
}

fn meet(query: u32, ask: Ask, rows: vec2<u32>, thread: u32) {
    staged[thread] = next_quad(rows, thread);
    workgroupBarrier();
    meet_staged(query, ask, min(ceil_div(rows.y - rows.x, 4u), ASKERS), worst_key().x, ask.start < ask.end);
}

fn end(query: u32) {
    store_list(query, 4u * QUADS - params.width);
}
