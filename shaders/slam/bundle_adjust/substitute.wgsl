// substitute.wgsl: a workgroup finds the steps of one column's poses, from those of the rows below it.
#import slam/bundle_adjust/pattern

struct Params {
    places: u32,
    first: u32,
    count: u32,
    first_bound: u32,
}

const GROUPS = 8u;

var<storage, read> tiles: array<f32>;
var<storage, read_write> steps: array<f32>;

var<workgroup> triangle: array<f32, TILE>;
var<workgroup> known: array<f32, THREADS>;
var<workgroup> rest: array<f32, SIDE>;

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    if index_of(workgroup) >= params.count {
        return;
    }
    let column = params.first + index_of(workgroup);
    let diagonal = diagonal_tile(column);
    let end = diagonal_tile(column + 1u);
    var sum = 0.0;
    for (var tile = diagonal + 1u; tile < end; tile++) {
        let solved = FIRST_STEP + USED * row_of(tile);
        for (var at = thread; at < USED * SIDE; at += THREADS) {
            sum += tiles[(tile - params.first_bound) * TILE + at] * steps[solved + at / SIDE];
        }
    }
    known[thread] = sum;
    for (var at = thread; at < TILE; at += THREADS) {
        triangle[at] = tiles[(diagonal - params.first_bound) * TILE + at];
    }
    workgroupBarrier();
    if thread < USED {
        for (var group = 1u; group < GROUPS; group++) {
            sum += known[group * SIDE + thread];
        }
        rest[thread] = triangle[USED * SIDE + thread] - sum;
    }
    workgroupBarrier();
    for (var step = USED - 1u; step > 0u; step--) {
        if thread < step {
            rest[thread] -= triangle[step * SIDE + thread] * (rest[step] / triangle[step * SIDE + step]);
        }
        workgroupBarrier();
    }
    if thread < USED {
        steps[FIRST_STEP + USED * column + thread] = rest[thread] / triangle[thread * SIDE + thread];
    }
}
