// neighbours.wgsl: fills the table of a submanifold kernel, whose steps are its offsets.
//
// With MIRRORED only the offsets up to the centre are searched. Each find also goes to the opposite offset, whose
// entries must start as NONE.

override MIRRORED: bool;

@group(0) @binding(4) var<storage, read_write> table: array<u32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let share = share_of(at);
    var walk = start_walk(share.row, params.first_offset + share.first);
    for (var step = share.first; step < share.end; step++) {
        let link = link_of(walk);
        let opposite = params.offsets - 1u - link.offset;
        var neighbour = select(NONE, share.row, link.exists);
        if link.exists && link.offset != opposite {
            neighbour = find_row(link.site);
            if MIRRORED && neighbour != NONE {
                table[opposite * params.rows + neighbour] = share.row;
            }
        }
        table[step * params.rows + share.row] = neighbour;
        walk.step = next_step(walk.step);
    }
}
