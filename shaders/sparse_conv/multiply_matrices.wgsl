// multiply_matrices.wgsl: a client of tile.wgsl for f16, with cooperative matrices.
//
// A tile is four matrices each way. Each of four subgroups sums one column of them, reading its weights straight
// from their buffer. Further subgroups, which a device may form if their size varies, repeat those four.
// Both channel counts are multiples of SIDE, and the input's of DEPTH.

override DEPTH_QUADS = DEPTH / 4u;
override PER_TURN = WORKERS / DEPTH_QUADS;
override TURNS = (TILE_ROWS + PER_TURN - 1u) / PER_TURN;
// Spare cells keep a matrix's rows on different banks.
override PITCH = DEPTH_QUADS + 2u;
override STAGED_CELLS = TILE_ROWS * PITCH;
const SUMS_PITCH = 4u * SIDE + 8u;

var<workgroup> staged: array<Quad, STAGED_CELLS>;
var<workgroup> staged_sums: array<f32, SIDE * SUMS_PITCH>;

var<private> fetched: array<Quad, SIDE>;
// The subgroup's first column within the tile.
var<private> own_column: u32;
var<private> sums_0: Sums;
var<private> sums_1: Sums;
var<private> sums_2: Sums;
var<private> sums_3: Sums;

fn fetch(tile: Tile, step: Step) {
    for (var turn = 0u; turn < TURNS; turn++) {
        let row = min(turn * PER_TURN + tile.thread / DEPTH_QUADS, TILE_ROWS - 1u);
        let source = tile_sources[step.place * TILE_ROWS + row];
        fetched[turn] = Quad();
        if source != NONE {
            fetched[turn] = features[(source + step.channel) / 4u + tile.thread % DEPTH_QUADS];
        }
    }
}

fn stage(tile: Tile) {
    for (var turn = 0u; turn < TURNS; turn++) {
        let row = turn * PER_TURN + tile.thread / DEPTH_QUADS;
        if PER_TURN <= TILE_ROWS || row < TILE_ROWS {
            staged[row * PITCH + tile.thread % DEPTH_QUADS] = fetched[turn];
        }
    }
}

fn multiply(tile: Tile, step: Step) {
    // Columns past the last repeat it, and are not written.
    let column = min(tile.first_column + own_column, params.out_channels - SIDE);
    let first = (column * params.weight_column_step + step.weight_start) / 4u;
    for (var quad = 0u; quad < DEPTH_QUADS; quad += SIDE / 4u) {
        let weights = coopLoad<Right>(&weight[first + quad], params.weight_column_step / 4u);
        sums_0 = coopMultiplyAdd(coopLoadT<Left>(&staged[quad], PITCH), weights, sums_0);
        sums_1 = coopMultiplyAdd(coopLoadT<Left>(&staged[quad + SIDE * PITCH], PITCH), weights, sums_1);
        sums_2 = coopMultiplyAdd(coopLoadT<Left>(&staged[quad + 2u * SIDE * PITCH], PITCH), weights, sums_2);
        sums_3 = coopMultiplyAdd(coopLoadT<Left>(&staged[quad + 3u * SIDE * PITCH], PITCH), weights, sums_3);
    }
}

// One sum, from the row's own links alone.
fn sum_apart(row: u32, column: u32) -> f32 {
    var sum = 0.0;
    for (var line = params.first_line; line < params.end_line && is_finite(bitcast<u32>(sum)); line++) {
        let source = source_of(line, row);
        let first = (column * params.weight_column_step + offset_of(line) * params.weight_offset_step) / 4u;
        for (var quad = 0u; source != NONE && quad < params.in_channels / 4u; quad++) {
            sum += dot(widen_quad(features[start_of(source) / 4u + quad]), widen_quad(weight[first + quad]));
        }
    }
    return sum;
}

fn write_sums(tile: Tile) {
    let column = tile.first_column + tile.thread % TILE_COLUMNS;
    for (var top = 0u; top < TILE_ROWS; top += SIDE) {
        coopStoreT(sums_0, &staged_sums[own_column], SUMS_PITCH);
        sums_0 = sums_1;
        sums_1 = sums_2;
        sums_2 = sums_3;
        workgroupBarrier();
        for (var below = tile.thread / TILE_COLUMNS; below < SIDE; below += WORKERS / TILE_COLUMNS) {
            let row = tile_rows[top + below];
            if row != NONE && column < params.out_channels {
                var sum = staged_sums[below * SUMS_PITCH + tile.thread % TILE_COLUMNS];
                // A non-finite weight may have met the zeros that stand for a missing source.
                if !is_finite(bitcast<u32>(sum)) {
                    sum = sum_apart(row, column);
                }
                emit(row, column, sum);
            }
        }
        workgroupBarrier();
    }
}

@compute @workgroup_size(WORKERS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) workgroups: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    own_column = subgroup % 4u * SIDE;
    run_tile(workgroup_index(workgroup, workgroups), thread);
}
