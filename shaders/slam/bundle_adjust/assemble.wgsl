// assemble.wgsl: a workgroup adds a batch's part to one block of S, and to g if the block is on the diagonal.
//
// That is the edges' terms, less B B^T / C and B u / C over the pixels of each frame that couples the two poses.
// A block has one writer, and the host fixes the order of its sums.
#import slam/bundle_adjust/block_sum, slam/bundle_adjust/layout

struct Params {
    // Where the blocks start in `table`. Each has its address in `tiles`, with ON_DIAGONAL, and two places in `table`:
    // where its pairs of records start, and where its terms do. Those end where the next block's pairs start.
    blocks: u32,
    count: u32,
    span: u32,
}

const ON_DIAGONAL = 2147483648u;

var<storage, read> table: array<u32>;
var<storage, read> records: array<vec4<f32>>;
var<storage, read> terms: array<f32>;
var<storage, read_write> tiles: array<f32>;

fn record_of(row: u32, pixel: u32) -> Row {
    let at = record_at(row, pixel, params.span);
    return Row(records[at], records[at + params.span]);
}

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    if index_of(workgroup) >= params.count {
        return;
    }
    let block = params.blocks + 3u * index_of(workgroup);
    let first_term = table[block + 2u];
    var eliminated = NO_BLOCK;
    for (var pair = table[block + 1u]; pair < first_term; pair += 2u) {
        let rows = vec2(table[pair], table[pair + 1u]);
        for (var pixel = thread; pixel < params.span; pixel += THREADS) {
            let left = record_of(rows.x, pixel);
            eliminated = plus_outer(eliminated, times(left.high.w, left), record_of(rows.y, pixel));
        }
    }
    add_up(thread, eliminated);
    if thread >= BLOCK {
        return;
    }
    var sum = 0.0;
    let end_term = table[block + 4u];
    for (var term = first_term; term < end_term; term++) {
        sum += terms[table[term] * BLOCK + thread];
    }
    let row = thread / 7u;
    let column = thread % 7u;
    let quad = totals[2u * row + column / 4u];
    sum -= quad[column % 4u];
    let address = table[block] & ~ON_DIAGONAL;
    if column < 6u {
        tiles[address + row * SIDE + column] += sum;
    } else if address != table[block] {
        tiles[address / TILE * TILE + USED * SIDE + address % SIDE + row] += sum;
    }
}
