// asks.wgsl: what the kernels of a search share.
//
// A search looks for the items with the least keys. A key is a measure (x), such as a distance, and then a row (y).

struct Params {
    // Without a tree: where the items and the queries of up to four clouds end. More clouds have a table.
    item_ends: vec4<u32>,
    query_ends: vec4<u32>,
    // For a ball: how far cells may be apart, and the least square distance that is outside.
    reach: vec3<u32>,
    outside: u32,
    has_cells: u32,
    clouds: u32,
    items: u32,
    top_level: u32,
    // Without a tree: the workgroups for each cloud.
    cloud_workgroups: u32,
    // The queries of this dispatch.
    first_query: u32,
    asks: u32,
    // How many items of each cloud earlier sweeps have seen.
    swept: u32,
    // For a list: the first query's row in the bound part of the output, and the `width` columns of this pass.
    first_row: u32,
    columns: u32,
    first_column: u32,
    width: u32,
    // For a collection: how many pairs are kept, and how many may be found.
    room: u32,
    limit: u32,
    count_slot: u32,
    fault_slot: u32,
}

// A query, and the places of its cloud's items. One that is not finite has none.
struct Ask {
    point: vec3<f32>,
    start: u32,
    cell: vec3<i32>,
    end: u32,
}

// The list of unfinished asks starts with the workgroup counts of their sweep.
const FIRST_UNFINISHED = 4u;

fn is_before(key: vec2<u32>, other: vec2<u32>) -> bool {
    return (key.x < other.x) | ((key.x == other.x) & (key.y < other.y));
}

fn are_before(measures: vec4<u32>, rows: vec4<u32>, other: vec2<u32>) -> vec4<bool> {
    return (measures < vec4(other.x)) | ((measures == vec4(other.x)) & (rows < vec4(other.y)));
}
