// mark.wgsl: sets the bit of each output site that has a link. The bitmap must start clear.
#import sparse/indice_pairs/links, sparse/indice_pairs/sites

var<storage, read_write> bitmap: array<atomic<u32>>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let share = share_of(at, THREADS);
    var walk = start_walk(share.row, share.first);
    for (var step = share.first; step < share.end; step++) {
        let link = link_of(walk);
        if link.exists {
            let cell = key_of(link.site);
            atomicOr(&bitmap[cell / 32u], 1u << (cell % 32u));
        }
        walk.step = next_step(walk.step);
    }
}
