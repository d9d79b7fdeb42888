// first_rows.wgsl: the entries that group rows by cell. A row's key is the first row of its cell.
#import primitives/hash_grid/find, primitives/sort_tiles

struct Params {
    grid: HashParams,
    count: u32,
}

fn sort_entry(row: u32) -> vec2<u32> {
    let site = site_of(row);
    if row >= live_rows(params.grid.rows, params.grid.rows_slot) || !is_in_grid(site) {
        return vec2(NONE, row);
    }
    return vec2(find_row(site), row);
}
