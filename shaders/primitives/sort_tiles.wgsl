// sort_tiles.wgsl: the first step of a stable sort. It sorts each tile of THREADS entries by counting.
//
// An entry is a key and a value. The client imports this file, and supplies `params.count` and
// `sort_entry(index) -> vec2<u32>`.

var<storage, read_write> sorted: array<vec2<u32>>;

var<workgroup> tile_keys: array<u32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let start = index_of(workgroup) * THREADS;
    let is_entry = start + thread < params.count;
    // Padding has the largest key and the last indices, so it sorts behind every entry.
    var entry = vec2(NONE);
    if is_entry {
        entry = sort_entry(start + thread);
    }
    tile_keys[thread] = entry.x;
    workgroupBarrier();

    var place = 0u;
    for (var other = 0u; other < THREADS; other++) {
        let key = tile_keys[other];
        place += u32((key < entry.x) | ((key == entry.x) & (other < thread)));
    }
    if is_entry {
        sorted[start + place] = entry;
    }
}
