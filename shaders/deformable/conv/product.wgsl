// product.wgsl: a batch of matrix products, whose operands a client loads and whose results it stores.
//
// A workgroup sums a tile of DOWN x ACROSS squares, in steps of DEPTH, and an invocation 4 x 4 sums in each square. It
// fetches a step's operands while it multiplies those of the step before. The client supplies:
// - `steps_of(batch)`: the first step and the end;
// - `fetch_left(batch, at, earlier) -> Left` and `fetch_right(batch, at, earlier) -> Right`, which load four entries along
//   a row. On the left, `at` is a row and a quad along the depth; on the right, a place along the depth and a quad of
//   columns. `earlier` is what they gave a step ago, or zeros. Past the depth they must give zeros;
// - `left_quad(Left)` and `right_quad(Right)`, which give those entries, and `emit(batch, row, quad, sums)`.
#import deformable/conv/layer

const DEPTH = 16u;
const SIDE = 64u;

// There are 1 or 2 squares: with 4, too few workgroups fit the registers to hide each other's loads.
override DOWN: u32; // 1, 1, 2
override ACROSS: u32; // 1, 2, 1
override LEFT_CELLS = DOWN * DEPTH * SIDE;
override RIGHT_CELLS = ACROSS * THREADS;

// For each square's rows, [depth, row]; and for each square's columns, [depth, quad of columns].
var<workgroup> staged_left: array<f32, LEFT_CELLS>;
var<workgroup> staged_right: array<vec4<f32>, RIGHT_CELLS>;

// All are named, as compilers move arrays to memory.
var<private> left_0: Left;
var<private> left_1: Left;
var<private> right_0: Right;
var<private> right_1: Right;
// Each has a column for each of four rows.
var<private> sums_0: mat4x4<f32>;
var<private> sums_1: mat4x4<f32>;

// The shuffle keeps the quads of one row on different banks.
fn left_at(quad: u32, row: u32) -> u32 {
    return 4u * quad * SIDE + (row ^ (8u * quad));
}

fn stage_left(at: u32, quad: vec4<f32>) {
    staged_left[at] = quad.x;
    staged_left[at + SIDE] = quad.y;
    staged_left[at + 2u * SIDE] = quad.z;
    staged_left[at + 3u * SIDE] = quad.w;
}

fn fetch(batch: u32, corner: vec2<u32>, thread: u32, step: u32) {
    let left = vec2(corner.x + thread / 4u, 4u * step + thread % 4u);
    let right = vec2(DEPTH * step + thread / 16u, corner.y + thread % 16u);
    left_0 = fetch_left(batch, left, left_0);
    if DOWN > 1u { left_1 = fetch_left(batch, left + vec2(SIDE, 0u), left_1); }
    right_0 = fetch_right(batch, right, right_0);
    if ACROSS > 1u { right_1 = fetch_right(batch, right + vec2(0u, 16u), right_1); }
}

fn stage(thread: u32) {
    let at = left_at(thread % 4u, thread / 4u);
    stage_left(at, left_quad(left_0));
    if DOWN > 1u { stage_left(at + DEPTH * SIDE, left_quad(left_1)); }
    staged_right[thread] = right_quad(right_0);
    if ACROSS > 1u { staged_right[thread + THREADS] = right_quad(right_1); }
}

// Squares that share an operand load it twice here, which compilers see.
fn add_square(sums: mat4x4<f32>, square: u32, own: vec2<u32>, depth: u32) -> mat4x4<f32> {
    if square >= DOWN * ACROSS {
        return sums;
    }
    let at = (square / ACROSS * DEPTH + depth) * SIDE + 4u * (own.x ^ (depth / 4u * 2u));
    let right = staged_right[square % ACROSS * THREADS + depth * 16u + own.y];
    return mat4x4(
        fma(right, vec4(staged_left[at]), sums[0]),
        fma(right, vec4(staged_left[at + 1u]), sums[1]),
        fma(right, vec4(staged_left[at + 2u]), sums[2]),
        fma(right, vec4(staged_left[at + 3u]), sums[3]),
    );
}

fn add_depth(own: vec2<u32>, depth: u32) {
    sums_0 = add_square(sums_0, 0u, own, depth);
    sums_1 = add_square(sums_1, 1u, own, depth);
}

fn multiply(own: vec2<u32>, quad: u32) {
    add_depth(own, 4u * quad);
    add_depth(own, 4u * quad + 1u);
    add_depth(own, 4u * quad + 2u);
    add_depth(own, 4u * quad + 3u);
}

fn emit_block(batch: u32, first: vec2<u32>, block: mat4x4<f32>) {
    var rows = block;
    for (var row = first.x; row < first.x + 4u; row++) {
        if all(vec2(row, first.y) < params.product) {
            emit(batch, row, first.y, rows[0]);
        }
        // Moving the sums up keeps their indices constant, and so keeps them in registers.
        rows = mat4x4(rows[1], rows[2], rows[3], rows[3]);
    }
}

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let index = paced(index_of(workgroup));
    if index == NONE {
        return;
    }
    let tile = vec2(DOWN * SIDE, ACROSS * SIDE / 4u);
    let tiles = (params.product + tile - 1u) / tile;
    let batch = index / (tiles.x * tiles.y);
    let corner = vec2(index / tiles.y, index) % tiles * tile;
    // Each four invocations form a square, as neighbours that read the same cell of workgroup memory share one access.
    let own = vec2(thread % 2u + thread / 4u % 4u * 2u + thread / 32u % 2u * 8u, thread / 2u % 2u + thread / 16u % 2u * 2u + thread / 64u * 4u);

    let steps = steps_of(batch);
    // A fetch in a branch would cost copies of the registers that it fills, which wait for its loads. So the last step
    // is fetched twice.
    let last = max(steps.y, 1u) - 1u;
    fetch(batch, corner, thread, min(steps.x, last));
    for (var step = steps.x; step < steps.y; step++) {
        stage(thread);
        workgroupBarrier();
        fetch(batch, corner, thread, min(step + 1u, last));
        multiply(own, 0u);
        multiply(own, 1u);
        multiply(own, 2u);
        multiply(own, 3u);
        workgroupBarrier();
    }

    for (var square = 0u; square < DOWN * ACROSS; square++) {
        emit_block(batch, corner + own * vec2(4u, 1u) + vec2(square / ACROSS * SIDE, square % ACROSS * SIDE / 4u), sums_0);
        sums_0 = sums_1;
    }
}
