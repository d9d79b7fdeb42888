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
// The four matrices lie side by side, and spare cells keep their rows on different banks. NVIDIA's Vulkan driver shares
// 48 KiB among the tiles that run at once, and so there is room for four.
override PITCH = DEPTH + 2u;
override STAGED_CELLS = SIDE * PITCH;
// Sums leave one row of matrices at a time, eight to an invocation, and pass through workgroup memory in pairs.
override ROW_STORES = TILE_COLUMNS / 8u;
const SUMS_PITCH = SIDE / 2u + 1u;

var<storage, read> features: array<vec4<u32>>;
var<storage, read> weight: array<Quad>;
var<storage, read_write> output: array<vec4<u32>>;

var<workgroup> staged: array<Quad, STAGED_CELLS>;
var<workgroup> staged_sums: array<vec4<f32>, SIDE * SUMS_PITCH>;

var<private> fetched: array<vec4<u32>, 8>;
// The subgroup's first column within the tile.
var<private> own_column: u32;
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

fn stage(tile: Tile, step: Step) {
    for (var turn = 0u; turn < TURNS; turn++) {
        let seat = turn * PER_TURN + tile.thread / DEPTH_LOADS;
        if PER_TURN <= TILE_ROWS || seat < TILE_ROWS {
            let cell = seat % SIDE * PITCH + seat / SIDE * DEPTH / 4u + 2u * (tile.thread % DEPTH_LOADS);
            staged[cell] = bitcast<Quad>(fetched[turn].xy);
            staged[cell + 1u] = bitcast<Quad>(fetched[turn].zw);
        }
    }
}

fn multiply_slice(first_weight: u32, slice: u32) {
    let weights = coopLoad<Right>(&weight[first_weight + slice * SIDE * SIDE / 4u], SIDE / 4u);
    let first = slice * SIDE / 4u;
    sums_0 = coopMultiplyAdd(coopLoadT<Left>(&staged[first], PITCH), weights, sums_0);
    sums_1 = coopMultiplyAdd(coopLoadT<Left>(&staged[first + DEPTH / 4u], PITCH), weights, sums_1);
    sums_2 = coopMultiplyAdd(coopLoadT<Left>(&staged[first + DEPTH / 2u], PITCH), weights, sums_2);
    sums_3 = coopMultiplyAdd(coopLoadT<Left>(&staged[first + 3u * DEPTH / 4u], PITCH), weights, sums_3);
}

fn multiply(tile: Tile, step: Step) {
    // Columns past the last repeat it.
    let column = min(tile.first_column + own_column, params.out_channels - SIDE);
    let first_weight = (column * params.offsets * params.in_channels + SIDE * term_of(step)) / 4u;
    multiply_slice(first_weight, 0u);
    if DEPTH > SIDE {
        multiply_slice(first_weight, 1u);
    }
    if DEPTH > 2u * SIDE {
        multiply_slice(first_weight, 2u);
        multiply_slice(first_weight, 3u);
    }
}

fn finished_quad(tile: Tile, seat: u32, quad: u32, sums: vec4<f32>) -> vec2<u32> {
    var values = sums;
    if end_of_suspect_lines != 0u {
        let at = 4u * quad + vec4(0u, 1u, 2u, 3u);
        values = vec4(or_nan(seat, at.x, sums.x), or_nan(seat, at.y, sums.y), or_nan(seat, at.z, sums.z), or_nan(seat, at.w, sums.w));
    }
    values = finished_four(values, tile.first_column + 4u * quad);
    return vec2(f16_bits(values.x) | (f16_bits(values.y) << 16u), f16_bits(values.z) | (f16_bits(values.w) << 16u));
}

fn write_sums(tile: Tile) {
    let seat = tile.thread / ROW_STORES;
    let quad = 2u * (tile.thread % ROW_STORES);
    let column = tile.first_column + 4u * quad;
    for (var top = 0u; top < TILE_ROWS; top += SIDE) {
        var low = vec4(0.0);
        var high = vec4(0.0);
        for (var left = 0u; left < TILE_COLUMNS; left += 2u * SIDE) {
            if own_column - left < 2u * SIDE {
                coopStoreT(sums_0, &staged_sums[(own_column - left) / 4u], SUMS_PITCH);
            }
            workgroupBarrier();
            if 4u * quad - left < 2u * SIDE {
                low = staged_sums[seat % SIDE * SUMS_PITCH + quad - left / 4u];
                high = staged_sums[seat % SIDE * SUMS_PITCH + quad - left / 4u + 1u];
            }
            workgroupBarrier();
        }
        let row = row_in(top + seat % SIDE);
        if seat < SIDE && row != NONE && column < params.out_channels {
            output[((row - params.row_base) * params.out_channels + column) / 8u] =
                vec4(finished_quad(tile, top + seat, quad, low), finished_quad(tile, top + seat, quad + 1u, high));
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
