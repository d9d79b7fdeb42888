// put_link.wgsl: writes a link to the table, whose entries must start as NONE.
#import sparse/indice_pairs/links, sparse/indice_pairs/sites

var<storage, read_write> table: array<u32>;

fn put_link(link: Link, row: u32, out_row: u32) {
    let offset = link.offset - params.first_offset;
    if offset < params.offsets {
        table[offset * params.grid.rows + row] = out_row;
    }
}
