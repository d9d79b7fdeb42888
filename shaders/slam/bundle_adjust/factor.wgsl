// factor.wgsl: a workgroup turns one updated tile into a tile of the Cholesky factor.
//
// It factors its column's diagonal tile for itself, with its own tile stacked below, so that no workgroup waits for
// another. Every tile gets the column's solved right-hand side, which later updates then carry along.
#import slam/bundle_adjust/pattern

struct Params {
    places: u32,
    first: u32,
    count: u32,
    first_in_panel: u32,
    first_bound: u32,
}

const ROWS = 64u;
const PITCH = 33u;

var<storage, read> panel: array<f32>;
var<storage, read_write> tiles: array<f32>;
var<storage, read_write> steps: array<f32>;

var<workgroup> stack: array<f32, 2112>;

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    if index_of(workgroup) >= params.count {
        return;
    }
    let tile = params.first + index_of(workgroup);
    let diagonal = diagonal_tile(column_of(tile));
    for (var at = thread; at < TILE; at += THREADS) {
        let place = at / SIDE * PITCH + at % SIDE;
        stack[place] = panel[(diagonal - params.first_in_panel) * TILE + at];
        stack[place + SIDE * PITCH] = panel[(tile - params.first_in_panel) * TILE + at];
    }
    workgroupBarrier();

    // A step reads one column and changes only later ones. Columns are divided by their pivots' roots at the end.
    let row = thread % ROWS;
    for (var step = 0u; step < USED - 1u; step++) {
        let factor = stack[row * PITCH + step] / stack[step * PITCH + step];
        for (var column = step + 1u + thread / ROWS; column < USED; column += THREADS / ROWS) {
            stack[row * PITCH + column] -= factor * stack[column * PITCH + step];
        }
        workgroupBarrier();
    }

    let column = thread % SIDE;
    let pivot = stack[column * PITCH + column];
    if tile == diagonal && thread < USED && (pivot <= 0.0 || is_nan(bitcast<u32>(pivot))) {
        steps[0] = 1.0;
    }
    for (var at = thread; at < TILE; at += THREADS) {
        let line = at / SIDE;
        let value = stack[select(line + SIDE, line, line == USED) * PITCH + column] / sqrt(pivot);
        let is_kept = column < USED && line <= USED && (tile != diagonal || line >= column);
        tiles[(tile - params.first_bound) * TILE + at] = select(0.0, value, is_kept);
    }
}
