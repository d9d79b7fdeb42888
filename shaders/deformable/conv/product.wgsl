// product.wgsl: a batch of matrix products, whose operands a client loads and whose results it stores.
//
// A workgroup sums a square tile in steps of DEPTH. An invocation has 4 x 4 sums in a small tile, and else 8 x 8. It
// fetches a step's operands while it multiplies those of the step before. The client supplies:
// - `steps_of(batch)`: the first step and the end;
// - `fetch(batch, left, right, earlier) -> Fetched`, which loads four entries along a row of each operand. `left` is a row
//   and a quad along the depth, and `right` a place along the depth and a quad of columns. `earlier` is what it gave
//   a step ago, or zeros. Past the depth it must give zeros;
// - `operands(fetched)`, which gives those two quads, and `emit(batch, row, quad, sums)`.
#import deformable/conv/layer

const DEPTH = 16u;
const SMALL_SIDE = 64u;

override IS_SMALL: bool;
override TURNS = 2u - u32(IS_SMALL);
override SIDE = SMALL_SIDE * TURNS;
override STAGED = THREADS * TURNS;

// [quad along the depth, row] and [depth, quad of columns].
var<workgroup> staged_left: array<vec4<f32>, STAGED>;
var<workgroup> staged_right: array<vec4<f32>, STAGED>;

// Each has a column for each of four rows. They are named, as compilers move arrays to memory.
var<private> upper_left: mat4x4<f32>;
var<private> upper_right: mat4x4<f32>;
var<private> lower_left: mat4x4<f32>;
var<private> lower_right: mat4x4<f32>;

// The shuffle keeps the quads of one row on different banks.
fn left_at(quad: u32, row: u32) -> u32 {
    return quad * SIDE + (row ^ (2u * quad));
}

fn fetch_turn(batch: u32, corner: vec2<u32>, thread: u32, step: u32, turn: u32, earlier: Fetched) -> Fetched {
    let left = vec2(corner.x + thread / 4u + SMALL_SIDE * turn, 4u * step + thread % 4u);
    return fetch(batch, left, vec2(DEPTH * step + thread / 16u, corner.y + thread % 16u + 16u * turn), earlier);
}

fn stage(thread: u32, turn: u32, fetched: Fetched) {
    let quads = operands(fetched);
    staged_left[left_at(thread % 4u, thread / 4u + SMALL_SIDE * turn)] = quads[0];
    staged_right[thread / 16u * (SIDE / 4u) + thread % 16u + 16u * turn] = quads[1];
}

fn left_block(quad: u32, row: u32) -> mat4x4<f32> {
    let at = left_at(quad, row);
    return mat4x4(staged_left[at], staged_left[at + 16u], staged_left[at + 32u], staged_left[at + 48u]);
}

fn right_block(quad: u32, column: u32) -> mat4x4<f32> {
    let at = quad * SIDE + column;
    let pitch = SIDE / 4u;
    return mat4x4(staged_right[at], staged_right[at + pitch], staged_right[at + 2u * pitch], staged_right[at + 3u * pitch]);
}

fn add_row(sum: vec4<f32>, left: vec4<f32>, right: mat4x4<f32>) -> vec4<f32> {
    return fma(right[3], left.wwww, fma(right[2], left.zzzz, fma(right[1], left.yyyy, fma(right[0], left.xxxx, sum))));
}

fn add_block(sums: mat4x4<f32>, left: mat4x4<f32>, right: mat4x4<f32>) -> mat4x4<f32> {
    return mat4x4(
        add_row(sums[0], left[0], right),
        add_row(sums[1], left[1], right),
        add_row(sums[2], left[2], right),
        add_row(sums[3], left[3], right),
    );
}

fn multiply(own: vec2<u32>, quad: u32) {
    let upper = left_block(quad, own.x);
    let left = right_block(quad, own.y);
    upper_left = add_block(upper_left, upper, left);
    if !IS_SMALL {
        let right = right_block(quad, own.y + 16u);
        upper_right = add_block(upper_right, upper, right);
        let lower = left_block(quad, own.x + SMALL_SIDE);
        lower_left = add_block(lower_left, lower, left);
        lower_right = add_block(lower_right, lower, right);
    }
}

fn emit_block(batch: u32, first: vec2<u32>, block: mat4x4<f32>) {
    var rows = block;
    for (var row = first.x; row < first.x + SMALL_SIDE; row += 16u) {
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
    let tiles = vec2(ceil_div(params.product.x, SIDE), ceil_div(params.product.y, SIDE / 4u));
    let batch = index / (tiles.x * tiles.y);
    let corner = vec2(index / tiles.y, index) % tiles * vec2(SIDE, SIDE / 4u);
    // Each four invocations form a square, as neighbours that read the same cell of workgroup memory share one access.
    let own = vec2(thread % 2u + thread / 4u % 4u * 2u + thread / 32u % 2u * 8u, thread / 2u % 2u + thread / 16u % 2u * 2u + thread / 64u * 4u);

    let steps = steps_of(batch);
    var first = Fetched();
    var second = Fetched();
    // The first round only fetches.
    for (var step = steps.x; step <= steps.y; step++) {
        if step < steps.y {
            first = fetch_turn(batch, corner, thread, step, 0u, first);
            if !IS_SMALL {
                second = fetch_turn(batch, corner, thread, step, 1u, second);
            }
        }
        if step > steps.x {
            for (var quad = 0u; quad < DEPTH / 4u; quad += 2u) {
                multiply(own, quad);
                multiply(own, quad + 1u);
            }
        }
        workgroupBarrier();
        stage(thread, 0u, first);
        if !IS_SMALL {
            stage(thread, 1u, second);
        }
        workgroupBarrier();
    }

    emit_block(batch, corner + own, upper_left);
    if !IS_SMALL {
        emit_block(batch, corner + own + vec2(0u, 16u), upper_right);
        emit_block(batch, corner + own + vec2(SMALL_SIDE, 0u), lower_left);
        emit_block(batch, corner + own + vec2(SMALL_SIDE, 16u), lower_right);
    }
}
