// multiply_matrices.wgsl: a client of tile.wgsl for f16, with cooperative matrices.
//
// A tile is two matrices high and four wide. Each of four subgroups sums one column of them, and loads its weights
// straight from pack_matrices.wgsl's output. Further subgroups, which a device may form if their size varies, repeat
// those. Both channel counts are multiples of SIDE, and the input's of DEPTH.

override DEPTH_QUADS = DEPTH / 4u;
override PER_TURN = WORKERS / DEPTH_QUADS;
override TURNS = (TILE_ROWS + PER_TURN - 1u) / PER_TURN;
// Spare cells keep a matrix's rows on different banks.
override PITCH = DEPTH_QUADS + 2u;
override STAGED_CELLS = TILE_ROWS * PITCH;
const SUMS_PITCH = SIDE + 2u;

@group(0) @binding(5) var<storage, read> weight: array<Quad>;
@group(0) @binding(6) var<storage, read_write> output_quads: array<Quad>;
@group(0) @binding(7) var<storage, read> scale: array<f32>;
@group(0) @binding(8) var<storage, read> bias: array<f32>;

var<workgroup> staged: array<Quad, STAGED_CELLS>;
var<workgroup> staged_sums: array<vec4<f32>, SIDE * SUMS_PITCH>;

var<private> fetched: array<Quad, SIDE>;
// The subgroup's first column within the tile.
var<private> own_column: u32;
var<private> weights_0: Right;
var<private> weights_1: Right;
var<private> weights_2: Right;
var<private> weights_3: Right;
var<private> sums_0: Sums;
var<private> sums_1: Sums;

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

fn stage(tile: Tile, step: Step) {
    // Loads return in order, so these go ahead of the next step's features. Columns past the last repeat it.
    let column = min(tile.first_column + own_column, params.out_channels - SIDE);
    let first = (column * params.offsets * params.in_channels + SIDE * step.term) / 4u;
    const QUADS = SIDE * SIDE / 4u;
    weights_0 = coopLoad<Right>(&weight[first], SIDE / 4u);
    if DEPTH > SIDE {
        weights_1 = coopLoad<Right>(&weight[first + QUADS], SIDE / 4u);
    }
    if DEPTH > 2u * SIDE {
        weights_2 = coopLoad<Right>(&weight[first + 2u * QUADS], SIDE / 4u);
        weights_3 = coopLoad<Right>(&weight[first + 3u * QUADS], SIDE / 4u);
    }
    for (var turn = 0u; turn < TURNS; turn++) {
        let row = turn * PER_TURN + tile.thread / DEPTH_QUADS;
        if PER_TURN <= TILE_ROWS || row < TILE_ROWS {
            staged[row * PITCH + tile.thread % DEPTH_QUADS] = fetched[turn];
        }
    }
}

fn multiply_slice(slice: u32, weights: Right) {
    let first = slice * SIDE / 4u;
    sums_0 = coopMultiplyAdd(coopLoadT<Left>(&staged[first], PITCH), weights, sums_0);
    sums_1 = coopMultiplyAdd(coopLoadT<Left>(&staged[first + SIDE * PITCH], PITCH), weights, sums_1);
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

fn write_sums(tile: Tile) {
    let quad = tile.thread % SIDE;
    let column = tile.first_column + 4u * quad;
    for (var top = 0u; top < TILE_ROWS; top += SIDE) {
        coopStoreT(sums_0, &staged_sums[own_column / 4u], SUMS_PITCH);
        sums_0 = sums_1;
        workgroupBarrier();
        for (var below = tile.thread / SIDE; below < SIDE; below += WORKERS / SIDE) {
            let row = tile_rows[top + below];
            if row != NONE && column < params.out_channels {
                let sums = staged_sums[below * SUMS_PITCH + quad];
                output_quads[((row - params.row_base) * params.out_channels + column) / 4u] = Quad(vec4(
                    finished(sums.x, column),
                    finished(sums.y, column + 1u),
                    finished(sums.z, column + 2u),
                    finished(sums.w, column + 3u),
                ));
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
