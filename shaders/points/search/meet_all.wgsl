// meet_all.wgsl: a search with no tree. A workgroup takes some of a cloud's queries past all of its items, in order.
//
// The client supplies `begin(query, ask, rows, thread)`; `meet(query, ask, rows, thread)`, for the first STAGED of the
// rows that are left; and `end(query)`. Spare invocations repeat the last query, and its writes.
#import points/clouds, points/search/queries

const ASKERS = 64u;
const STAGED = 4u * ASKERS;
const CLOUDS_IN_PARAMS = 4u;

fn range_of(cloud: u32, column: u32) -> vec2<u32> {
    let ends = select(params.query_ends, params.item_ends, column == ITEMS);
    var range = vec2(vec4(0u, ends.xyz)[cloud % CLOUDS_IN_PARAMS], ends[cloud % CLOUDS_IN_PARAMS]);
    if params.clouds > CLOUDS_IN_PARAMS {
        range = vec2(start_of(cloud, column), start_of(cloud + 1u, column));
    }
    return range;
}

@compute @workgroup_size(ASKERS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let cloud = index_of(workgroup) / params.cloud_workgroups;
    if cloud >= params.clouds {
        return;
    }
    let own_queries = range_of(cloud, QUERIES);
    let first_query = own_queries.x + index_of(workgroup) % params.cloud_workgroups * ASKERS;
    if first_query >= own_queries.y {
        return;
    }
    let items = range_of(cloud, ITEMS);
    try_rounding(items.x >> 31u);
    let query = min(first_query + thread, own_queries.y - 1u);
    let ask = ask_of(query, items);
    begin(query, ask, items, thread);
    for (var first = items.x; first < items.y; first += STAGED) {
        meet(query, ask, vec2(first, items.y), thread);
        workgroupBarrier();
    }
    end(query);
}
