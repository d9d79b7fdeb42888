// multiply.wgsl: a client of tile.wgsl that needs no optional feature.
//
// An invocation sums up to four rows of the tile, in four columns that are LANES apart. The weights come from
// pack_columns.wgsl. Small sums leave registers for many invocations, which measures faster than 8 x 8 does.

override LANES = TILE_COLUMNS / 4u;
override ROWS = TILE_ROWS * LANES / WORKERS;
override DEPTH_QUADS = DEPTH / 4u;
// The rows that the workgroup fetches in one turn. A step takes one or two turns, for rows and for weights.
override PER_TURN = WORKERS / DEPTH_QUADS;
override ROW_TURNS = TILE_ROWS / PER_TURN;
override WEIGHT_CELLS = DEPTH * LANES;
override WEIGHT_TURNS = (WEIGHT_CELLS + WORKERS - 1u) / WORKERS;
// Spare cells keep the quads of one row on different banks.
override ROW_PITCH = TILE_ROWS + 8u / DEPTH_QUADS;
override FEATURE_CELLS = DEPTH_QUADS * ROW_PITCH;

@group(0) @binding(5) var<storage, read> weight: array<vec4<f32>>;

var<workgroup> staged_features: array<vec4<f32>, FEATURE_CELLS>;
var<workgroup> staged_weights: array<vec4<f32>, WEIGHT_CELLS>;

var<private> fetched_features: array<vec4<f32>, 2>;
var<private> fetched_weights: array<vec4<f32>, 2>;
var<private> sums: array<vec4<f32>, 4>;

fn fetch(tile: Tile, step: Step) {
    let ahead = 4u * (tile.thread % DEPTH_QUADS);
    let has_channels = step.channel + ahead < params.in_channels;
    let count = params.in_channels - step.channel - ahead;
    for (var turn = 0u; turn < ROW_TURNS; turn++) {
        let row = turn * PER_TURN + tile.thread / DEPTH_QUADS;
        let source = tile_sources[step.place * TILE_ROWS + row];
        fetched_features[turn] = vec4(0.0);
        if has_channels && source != NONE {
            let start = source + step.channel + ahead;
            let at = quads_around(start, count);
            fetched_features[turn] = join_quads(features[at.x], features[at.y], start, count);
        }
    }
    let width = ceil_div(params.out_channels, TILE_COLUMNS) * LANES;
    for (var turn = 0u; turn < WEIGHT_TURNS; turn++) {
        // Channels past the last repeat it, and meet zeros.
        let channel = min((turn * WORKERS + tile.thread) / LANES, params.in_channels - step.channel - 1u);
        fetched_weights[turn] = weight[(step.term + channel) * width + tile.first_column / 4u + tile.thread % LANES];
    }
}

fn stage(tile: Tile, step: Step) {
    let quad = tile.thread % DEPTH_QUADS;
    let first = tile.thread / DEPTH_QUADS;
    for (var turn = 0u; turn < ROW_TURNS; turn++) {
        staged_features[quad * ROW_PITCH + turn * PER_TURN + first] = fetched_features[turn];
    }
    for (var turn = 0u; turn < WEIGHT_TURNS; turn++) {
        if WORKERS <= WEIGHT_CELLS || tile.thread < WEIGHT_CELLS {
            staged_weights[turn * WORKERS + tile.thread] = fetched_weights[turn];
        }
    }
}

// An invocation's first row and column. Each four invocations form a square, as neighbours that read the same cell
// of workgroup memory share one access.
fn corner_of(thread: u32) -> vec2<u32> {
    let square = thread / 4u;
    return vec2(square / (LANES / 2u) * 2u * ROWS + thread / 2u % 2u, square % (LANES / 2u) * 2u + thread % 2u);
}

fn multiply(tile: Tile, step: Step) {
    let corner = corner_of(tile.thread);
    var sources = NONE;
    for (var row = 0u; row < ROWS; row++) {
        sources &= tile_sources[step.place * TILE_ROWS + corner.x + 2u * row];
    }
    if sources == NONE {
        return;
    }
    for (var quad = 0u; quad < DEPTH_QUADS; quad++) {
        let cell = 4u * quad * LANES + corner.y;
        let weights = mat4x4(
            staged_weights[cell],
            staged_weights[cell + LANES],
            staged_weights[cell + 2u * LANES],
            staged_weights[cell + 3u * LANES],
        );
        for (var row = 0u; row < ROWS; row++) {
            let inputs = staged_features[quad * ROW_PITCH + corner.x + 2u * row];
            let half = fma(weights[1], inputs.yyyy, fma(weights[0], inputs.xxxx, sums[row]));
            sums[row] = fma(weights[3], inputs.wwww, fma(weights[2], inputs.zzzz, half));
        }
    }
}

fn emit_quad(row: u32, column: u32, quad: vec4<f32>) {
    if column < params.out_channels { emit(row, column, quad.x); }
    if column + LANES < params.out_channels { emit(row, column + LANES, quad.y); }
    if column + 2u * LANES < params.out_channels { emit(row, column + 2u * LANES, quad.z); }
    if column + 3u * LANES < params.out_channels { emit(row, column + 3u * LANES, quad.w); }
}

fn write_sums(tile: Tile) {
    let corner = corner_of(tile.thread);
    let column = tile.first_column + corner.y;
    for (var turn = 0u; turn < ROWS; turn++) {
        let row = tile_rows[corner.x + 2u * turn];
        if row != NONE {
            emit_quad(row, column, sums[0]);
        }
        // Moving the sums up keeps their indices constant, and so keeps them in registers.
        for (var later = 1u; later < ROWS; later++) {
            sums[later - 1u] = sums[later];
        }
    }
}

@compute @workgroup_size(WORKERS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) workgroups: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    run_tile(workgroup_index(workgroup, workgroups), thread);
}
