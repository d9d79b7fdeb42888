// queries.wgsl: reads the queries of a search.
#import points/positions, points/search/asks

var<storage, read> queries: array<u32>;
var<storage, read> query_cells: array<i32>;

fn ask_of(query: u32, items: vec2<u32>) -> Ask {
    let bits = vec3(queries[3u * query], queries[3u * query + 1u], queries[3u * query + 2u]);
    var ask: Ask;
    if are_finite(bits) {
        ask = Ask(bitcast<vec3<f32>>(bits), items.x, vec3(0), items.y);
    }
    if params.has_cells != 0u {
        ask.cell = vec3(query_cells[3u * query], query_cells[3u * query + 1u], query_cells[3u * query + 2u]);
    }
    return ask;
}
