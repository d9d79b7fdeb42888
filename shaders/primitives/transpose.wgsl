// transpose.wgsl: turns each of a stack of [rows, columns] matrices into [columns, rows], with rows padded to fours.
//
// A workgroup moves a tile of 32 rows by 64 columns through workgroup memory, so that loads and stores both coalesce.
#import element/*/load, element/*/store

struct Params {
    first_element: u32,
    matrices: u32,
    rows: u32,
    columns: u32,
}

const TILE_ROWS = 32u;
const TILE_COLUMNS = 64u;
const ROUNDS = TILE_ROWS * TILE_COLUMNS / THREADS;

var<storage, read> input: array<Word>;

var<workgroup> tile: array<f32, TILE_ROWS * (TILE_COLUMNS + 1u)>;

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let index = index_of(workgroup);
    let row_tiles = ceil_div(params.rows, TILE_ROWS);
    let column_tiles = ceil_div(params.columns, TILE_COLUMNS);
    let matrix_index = index / (row_tiles * column_tiles);
    if matrix_index >= params.matrices {
        return;
    }
    let base = params.first_element + matrix_index * params.rows * params.columns;
    let padded_rows = ceil_div(params.rows, 4u) * 4u;
    let first_row = index % row_tiles * TILE_ROWS;
    let first_column = index / row_tiles % column_tiles * TILE_COLUMNS;

    for (var round = 0u; round < ROUNDS; round++) {
        let row = (round * THREADS + thread) / TILE_COLUMNS;
        let column = thread % TILE_COLUMNS;
        // Past the edge, the last row or column is loaded again and never stored.
        let source = base + min(first_row + row, params.rows - 1u) * params.columns
            + min(first_column + column, params.columns - 1u);
        tile[row * (TILE_COLUMNS + 1u) + column] = widen(input[word_of(source)], source);
    }
    workgroupBarrier();
    for (var round = 0u; round < ROUNDS; round++) {
        let row = thread % TILE_ROWS;
        let column = (round * THREADS + thread) / TILE_ROWS;
        if first_row + row < params.rows && first_column + column < params.columns {
            let place = (matrix_index * params.columns + first_column + column) * padded_rows + first_row + row;
            store(place, tile[row * (TILE_COLUMNS + 1u) + column]);
        }
    }
}
