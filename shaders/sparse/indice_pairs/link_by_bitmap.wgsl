// link_by_bitmap.wgsl: finds each link's output row as the number of set bits before its site's.
#import sparse/indice_pairs/links, sparse/indice_pairs/put_link, sparse/indice_pairs/sites

var<storage, read> bitmap: array<vec4<u32>>;
var<storage, read> ranks: array<u32>;

fn rank_of(cell: u32) -> u32 {
    let words = vec4(0u, 1u, 2u, 3u);
    let word = vec4(cell / 32u % 4u);
    let partial = select(vec4(0u), vec4((1u << (cell % 32u)) - 1u), words == word);
    let before = bitmap[cell / 128u] & select(partial, vec4(NONE), words < word);
    return ranks[cell / 128u] + dot(countOneBits(before), vec4(1u));
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let share = share_of(at, THREADS);
    // While these words are in the cache, a link costs no second trip to memory.
    if has_flag(CLEARS_TABLE) && share.first < share.end {
        for (var line = 0u; line < params.offsets; line++) {
            table[line * params.grid.rows + share.row] = NONE;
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
