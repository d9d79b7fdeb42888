// multiply_matrices.wgsl: a client of tile.wgsl for f16, with cooperative matrices.
//
// A tile is four matrices high, and one, two or four wide. Each subgroup sums one column of them, and loads its
// weights straight from pack_matrices.wgsl's output. Further subgroups, which a device may form if their size varies,
// repeat those. Both channel counts are multiples of SIDE, and the input's of DEPTH.
//
// Matrices are named and their loops written out, as compilers move arrays of them to memory.
#import common/f16_bits, element/*/load, matrices/*, sparse/common/epilogue, sparse/common/pass, sparse/common/table
#import sparse/conv/tile

// Features move in loads of 16 bytes.
override DEPTH_LOADS = DEPTH / 8u;
override PER_TURN = WORKERS / DEPTH_LOADS;
override TURNS = (TILE_ROWS + PER_TURN - 1u) / PER_TURN;
// Spare cells keep a matrix's rows on different banks.
override PITCH = DEPTH / 4u + 2u;
override STAGED_CELLS = TILE_ROWS * PITCH;
// Sums leave two matrices at a time.
const SUMS_QUADS = SIDE / 2u;
const SUMS_PITCH = SUMS_QUADS + 1u;

var<storage, read> features: array<vec4<u32>>;
var<storage, read> weight: array<Quad>;
var<storage, read_write> output: array<vec2<u32>>;

var<workgroup> staged: array<Quad, STAGED_CELLS>;
var<workgroup> staged_sums: array<vec4<f32>, SIDE * SUMS_PITCH>;

var<private> fetched: array<vec4<u32>, 8>;
// The subgroup's first column within the tile.
var<private> own_column: u32;
var<private> weights_0: Right;
var<private> weights_1: Right;
var<private> weights_2: Right;
var<private> weights_3: Right;
var<private> sums_0: Sums;
var<private> sums_1: Sums;
var<private> sums_2: Sums;
var<private> sums_3: Sums;

fn fetch(tile: Tile, step: Step) {
    for (var turn = 0u; turn < TURNS; turn++) {
        let source = source_in(step, (turn * PER_TURN + tile.thread / DEPTH_LOADS) % TILE_ROWS);
        fetched[turn] = vec4(0u);
        if source != NONE {
            fetched[turn] = features[(start_of(source) + step.channel) / 8u + tile.thread % DEPTH_LOADS];
        }
    }
}

fn load_weights(tile: Tile, step: Step) {
    // Columns past the last repeat it.
    let column = min(tile.first_column + own_column, params.out_channels - SIDE);
    let first = (column * params.offsets * params.in_channels + SIDE * term_of(step)) / 4u;
    const QUADS = SIDE * SIDE / 4u;
    weights_0 = coopLoad<Right>(&weight[first], SIDE / 4u);
    if DEPTH > SIDE {
        weights_1 = coopLoad<Right>(&weight[first + QUADS], SIDE / 4u);
    }
    if DEPTH > 2u * SIDE {
        weights_2 = coopLoad<Right>(&weight[first + 2u * QUADS], SIDE / 4u);
        weights_3 = coopLoad<Right>(&weight[first + 3u * QUADS], SIDE / 4u);
    }
}

fn stage(tile: Tile, step: Step) {
    // Loads return in order, so these go ahead of the next step's features.
    load_weights(tile, step);
    for (var turn = 0u; turn < TURNS; turn++) {
        let seat = turn * PER_TURN + tile.thread / DEPTH_LOADS;
        if PER_TURN <= TILE_ROWS || seat < TILE_ROWS {
            let cell = seat * PITCH + 2u * (tile.thread % DEPTH_LOADS);
            staged[cell] = bitcast<Quad>(fetched[turn].xy);
            staged[cell + 1u] = bitcast<Quad>(fetched[turn].zw);
        }
    }
}

fn multiply_slice(slice: u32, weights: Right) {
    let first = slice * SIDE / 4u;
    sums_0 = coopMultiplyAdd(coopLoadT<Left>(&staged[first], PITCH), weights, sums_0);
    sums_1 = coopMultiplyAdd(coopLoadT<Left>(&staged[first + SIDE * PITCH], PITCH), weights, sums_1);
    sums_2 = coopMultiplyAdd(coopLoadT<Left>(&staged[first + TILE_ROWS / 2u * PITCH], PITCH), weights, sums_2);
    sums_3 = coopMultiplyAdd(coopLoadT<Left>(&staged[first + 3u * TILE_ROWS / 4u * PITCH], PITCH), weights, sums_3);
}

fn multiply(tile: Tile, step: Step) {
    multiply_slice(0u, weights_0);
    if DEPTH > SIDE {
        multiply_slice(1u, weights_1);
    }
    if DEPTH > 2u * SIDE {
        multiply_slice(2u, weights_2);
        multiply_slice(3u, weights_3);
    }
}

fn finished_pair(row: u32, column: u32, sums: vec2<f32>) -> u32 {
    let low = f16_bits(finished(or_nan(row, column, sums.x), column));
    return low | (f16_bits(finished(or_nan(row, column + 1u, sums.y), column + 1u)) << 16u);
}

// Writes `sums_0` of the two subgroups whose columns start at `left`, to the tile's rows from `top` on.
fn write_pair(tile: Tile, top: u32, left: u32) {
    if own_column - left < 2u * SIDE {
        coopStoreT(sums_0, &staged_sums[(own_column - left) / 4u], SUMS_PITCH);
    }
    workgroupBarrier();
    let column = tile.first_column + left + 4u * (tile.thread % SUMS_QUADS);
    for (var first = 0u; first < SIDE; first += WORKERS / SUMS_QUADS) {
        let below = first + tile.thread / SUMS_QUADS;
        let row = row_in(top + below % SIDE);
        let sums = staged_sums[below % SIDE * SUMS_PITCH + tile.thread % SUMS_QUADS];
        workgroupBarrier();
        if below < SIDE && row != NONE && column < params.out_channels {
            let quad = vec2(finished_pair(row, column, sums.xy), finished_pair(row, column + 2u, sums.zw));
            output[((row - params.row_base) * params.out_channels + column) / 4u] = quad;
        }
    }
}

fn write_sums(tile: Tile) {
    for (var top = 0u; top < TILE_ROWS; top += SIDE) {
        write_pair(tile, top, 0u);
        if TILE_COLUMNS > 2u * SIDE {
            write_pair(tile, top, 2u * SIDE);
        }
        sums_0 = sums_1;
        sums_1 = sums_2;
        sums_2 = sums_3;
    }
}

@compute @workgroup_size(WORKERS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32, @builtin(subgroup_id) subgroup: u32) {
    own_column = subgroup * SIDE % TILE_COLUMNS;
    run_tile(index_of(workgroup), thread);
}
