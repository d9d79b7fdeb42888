// sort_tiles.wgsl: the first step of a stable sort. It sorts each tile of THREADS entries by counting.
//
// An entry is a key and a value. The client supplies `params.count`, `sort_entry(index) -> vec2<u32>` and the
// binding `sorted: array<vec2<u32>>`.

var<workgroup> tile_keys: array<u32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) workgroups: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let start = workgroup_index(workgroup, workgroups) * THREADS;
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
