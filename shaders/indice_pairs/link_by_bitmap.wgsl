// link_by_bitmap.wgsl: writes each link's output row to the table.

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let share = share_of(at, THREADS);
    // While these words are in the cache, a link costs no second trip to memory.
    if has_flag(CLEARS_TABLE) && share.first < share.end {
        for (var line = 0u; line < params.offsets; line++) {
            table[line * params.rows + share.row] = NONE;
        }
    }
    var walk = start_walk(share.row, share.first);
    for (var step = share.first; step < share.end; step++) {
        let link = link_of(walk);
        if link.exists {
            put_link(link, share.row, rank_of(key_of(link.site)));
        }
        walk.step = next_step(walk.step);
    }
}
