// ask.wgsl: makes each query's ask, and empties the list of unfinished ones.
#import points/clouds, points/positions, points/search/asks

var<storage, read> queries: array<u32>;
var<storage, read> query_cells: array<i32>;
var<storage, read_write> asks: array<Ask>;
var<storage, read_write> unfinished: array<u32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = global_index(at);
    if index < FIRST_UNFINISHED {
        unfinished[index] = min(index, 1u);
    }
    if index >= params.asks {
        return;
    }
    let query = params.first_query + index;
    let bits = vec3(queries[3u * query], queries[3u * query + 1u], queries[3u * query + 2u]);
    var ask: Ask;
    if are_finite(bits) {
        let cloud = cloud_of(query, QUERIES);
        ask = Ask(bitcast<vec3<f32>>(bits), start_of(cloud, ITEMS), vec3(0), start_of(cloud + 1u, ITEMS));
    }
    if params.has_cells != 0u {
        ask.cell = vec3(query_cells[3u * query], query_cells[3u * query + 1u], query_cells[3u * query + 2u]);
    }
    asks[index] = ask;
}
