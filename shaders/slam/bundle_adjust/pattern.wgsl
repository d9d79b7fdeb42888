// pattern.wgsl: which tiles the Cholesky factor has. They are numbered column by column, each from its diagonal down.
//
// `pattern` starts with three words for each column and for one past the last: its first tile, where the list of its
// row's tiles left of the diagonal starts, and how many seats are taken. From `Params`' `places` on, each tile has its
// row and its column.
#import slam/bundle_adjust/layout

var<storage, read> pattern: array<u32>;

fn diagonal_tile(column: u32) -> u32 {
    return pattern[3u * column];
}

fn row_start(row: u32) -> u32 {
    return pattern[3u * row + 1u];
}

fn seats_taken(column: u32) -> u32 {
    return pattern[3u * column + 2u];
}

fn row_of(tile: u32) -> u32 {
    return pattern[params.places + 2u * tile];
}

fn column_of(tile: u32) -> u32 {
    return pattern[params.places + 2u * tile + 1u];
}
