// place.wgsl: moves each row to its position in the order.
#import sparse/site_map/order

var<storage, read> ranked: array<vec2<u32>>;
var<storage, read> bins: array<u32>;
var<storage, read_write> order: array<vec2<u32>>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let row = global_index(at);
    if row < live_rows(params.rows, params.rows_slot) {
        let entry = ranked[row];
        order[bins[bin_of(row, entry.x)] + entry.y] = vec2(entry.x, row);
    }
}
