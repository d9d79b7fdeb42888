// block_sum.wgsl: a workgroup's sum of outer products, each of six numbers and a whole row, in a fixed order.
#import slam/bundle_adjust/rows

// The floats that are kept of a block: 6 rows of the matrix, each followed by its right-hand side.
const BLOCK = 42u;
const LANES = 64u;
// A spare place after each quad's lanes keeps the readers off each other's banks.
const PITCH = 65u;

struct Block {
    a: Row,
    b: Row,
    c: Row,
    d: Row,
    e: Row,
    f: Row,
}

const NO_BLOCK = Block(NO_ROW, NO_ROW, NO_ROW, NO_ROW, NO_ROW, NO_ROW);

var<workgroup> shares: array<vec4<f32>, 780>;
var<workgroup> totals: array<vec4<f32>, 12>;

fn plus_outer(block: Block, left: Row, right: Row) -> Block {
    return Block(
        plus(block.a, left.low.x, right),
        plus(block.b, left.low.y, right),
        plus(block.c, left.low.z, right),
        plus(block.d, left.low.w, right),
        plus(block.e, left.high.x, right),
        plus(block.f, left.high.y, right),
    );
}

fn share(thread: u32, index: u32, row: Row) {
    let at = 2u * index * PITCH + thread % LANES;
    if thread < LANES {
        shares[at] = row.low;
        shares[at + PITCH] = row.high;
    } else {
        shares[at] += row.low;
        shares[at + PITCH] += row.high;
    }
}

// Fills `totals`. All invocations must call it.
fn add_up(thread: u32, block: Block) {
    for (var turn = 0u; turn < THREADS / LANES; turn++) {
        if thread / LANES == turn {
            share(thread, 0u, block.a);
            share(thread, 1u, block.b);
            share(thread, 2u, block.c);
            share(thread, 3u, block.d);
            share(thread, 4u, block.e);
            share(thread, 5u, block.f);
        }
        workgroupBarrier();
    }
    let at = thread % 12u * PITCH + thread / 12u;
    if thread < 96u {
        shares[at] = sum_of_eight(at, 8u);
    }
    workgroupBarrier();
    if thread < 12u {
        totals[thread] = sum_of_eight(at, 1u);
    }
    workgroupBarrier();
}

fn sum_of_eight(at: u32, step: u32) -> vec4<f32> {
    var sum = shares[at];
    for (var nth = 1u; nth < 8u; nth++) {
        sum += shares[at + nth * step];
    }
    return sum;
}

fn total_row(index: u32) -> Row {
    return Row(totals[2u * index], totals[2u * index + 1u]);
}
