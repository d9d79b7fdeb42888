// ask.wgsl: makes each query's ask, and empties the list of unfinished ones.
#import points/clouds, points/search/queries

var<storage, read_write> asks: array<Ask>;
var<storage, read_write> unfinished: array<u32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = global_index(at);
    if index < FIRST_UNFINISHED {
        unfinished[index] = min(index, 1u);
    }
    if index < params.asks {
        let query = params.first_query + index;
        let cloud = cloud_of(query, QUERIES);
        asks[index] = ask_of(query, vec2(start_of(cloud, ITEMS), start_of(cloud + 1u, ITEMS)));
    }
}
