// update.wgsl: a workgroup takes from one tile of S what earlier columns of the factor account for.
//
// It reads the columns that are in `tiles`, and writes to `panel`. The dispatch that binds the tile's own buffer comes
// first, and also damps it.
#import slam/bundle_adjust/pattern

struct Params {
    places: u32,
    first: u32,
    count: u32,
    // The first tile in `panel`, and the range of those in `tiles`.
    first_in_panel: u32,
    first_bound: u32,
    end_bound: u32,
    lm: f32,
    ep: f32,
}

// The quads of a row, and a spare one that keeps the readers off each other's banks.
const QUADS = 8u;
const PITCH = 9u;

var<storage, read> tiles: array<vec4<f32>>;
var<storage, read_write> panel: array<f32>;

var<workgroup> lefts: array<vec4<f32>, 288>;
var<workgroup> rights: array<vec4<f32>, 288>;

// The first place from `start` to `end` in a row's list whose tile is at least `tile`.
fn seek(start: u32, end: u32, tile: u32) -> u32 {
    var low = start;
    var high = end;
    // Most often it is the first.
    var probe = start;
    while low < high {
        let is_before = pattern[probe] < tile;
        low = select(low, probe + 1u, is_before);
        high = select(probe, high, is_before);
        probe = (low + high) / 2u;
    }
    return low;
}

fn start_value(tile: u32, row: u32, column: u32) -> f32 {
    if tile >= params.end_bound {
        return panel[(tile - params.first_in_panel) * TILE + row * SIDE + column];
    }
    let quad = tiles[(tile - params.first_bound) * THREADS + row * QUADS + column / 4u];
    let value = quad[column % 4u];
    if row != column || row_of(tile) != column_of(tile) {
        return value;
    }
    return select(1.0, value + (params.ep + params.lm * value), column < 6u * seats_taken(column_of(tile)));
}

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    if index_of(workgroup) >= params.count {
        return;
    }
    let tile = params.first + index_of(workgroup);
    let row = thread / QUADS;
    let lane = thread % QUADS;
    // The tile's columns `lane`, and 8, 16 and 24 further on.
    var sum = vec4(0.0);

    let left_end = row_start(row_of(tile) + 1u);
    var left_at = row_start(row_of(tile));
    let right_end = row_start(column_of(tile) + 1u);
    let first = seek(row_start(column_of(tile)), right_end, params.first_bound);
    let end = seek(first, right_end, params.end_bound);
    for (var right_at = first; right_at < end; right_at++) {
        let right = pattern[right_at];
        // It finds one: the list goes on at least to `right`, or to `tile` itself.
        left_at = seek(left_at, left_end, right);
        let left = pattern[left_at];
        let is_pair = column_of(left) == column_of(right);
        if is_pair {
            lefts[row * PITCH + lane] = tiles[(left - params.first_bound) * THREADS + thread];
            rights[row * PITCH + lane] = tiles[(right - params.first_bound) * THREADS + thread];
            left_at++;
        }
        workgroupBarrier();
        if is_pair {
            var product = vec4(0.0);
            for (var quad = 0u; quad < QUADS; quad++) {
                let a = lefts[row * PITCH + quad];
                let at = lane * PITCH + quad;
                let step = QUADS * PITCH;
                product += vec4(dot(a, rights[at]), dot(a, rights[at + step]), dot(a, rights[at + 2u * step]), dot(a, rights[at + 3u * step]));
            }
            sum += product;
        }
        workgroupBarrier();
    }
    for (var nth = 0u; nth < 4u; nth++) {
        let column = lane + nth * QUADS;
        panel[(tile - params.first_in_panel) * TILE + row * SIDE + column] = start_value(tile, row, column) - sum[nth];
    }
}
