// sort_tiles.wgsl: the first step of a stable sort. It sorts each tile of THREADS entries by counting.
//
// An entry is a key and a value. The client imports this file, and supplies `params.count` and
// `sort_entry(index) -> vec2<u32>`.

var<storage, read_write> sorted: array<vec2<u32>>;

var<workgroup> tile_keys: array<u32, THREADS>;

// Of the four entries from `first` on.
fn count_ahead(first: u32, key: u32, thread: u32) -> u32 {
    let others = first + vec4(0u, 1u, 2u, 3u);
    let keys = vec4(tile_keys[others.x], tile_keys[others.y], tile_keys[others.z], tile_keys[others.w]);
    return dot(vec4<u32>(select(keys < vec4(key), keys <= vec4(key), others < vec4(thread))), vec4(1u));
}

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
    // With wgpu's checks on, the compiler does not unroll this loop itself.
    for (var other = 0u; other < THREADS; other += 8u) {
        place += count_ahead(other, entry.x, thread) + count_ahead(other + 4u, entry.x, thread);
    }
    if is_entry {
        sorted[start + place] = entry;
    }
}
