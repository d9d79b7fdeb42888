// try_matrices.wgsl: multiplies a cooperative matrix of small integers by itself, and counts the right elements.
#import element/*/load, matrices/*

struct Params {
    slot: u32,
}

const QUADS = SIDE * SIDE / 4u;

var<workgroup> factor: array<Quad, QUADS>;
var<workgroup> product: array<vec4<f32>, QUADS>;
var<workgroup> right_elements: atomic<u32>;

fn element(row: u32, column: u32) -> f32 {
    return f32((3u * row + column) % 7u);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    let row = 4u * thread / SIDE;
    let column = 4u * thread % SIDE;
    if thread < QUADS {
        factor[thread] = Quad((vec4(3u * row + column) + vec4(0u, 1u, 2u, 3u)) % 7u);
        product[thread] = vec4(0.0);
        atomicStore(&right_elements, 0u);
    }
    workgroupBarrier();
    // Every subgroup stores the same product.
    var sums: Sums;
    sums = coopMultiplyAdd(coopLoadT<Left>(&factor[0], SIDE / 4u), coopLoadT<Right>(&factor[0], SIDE / 4u), sums);
    coopStoreT(sums, &product[0], SIDE / 4u);
    workgroupBarrier();
    if thread < QUADS {
        for (var lane = 0u; lane < 4u; lane++) {
            var wanted = 0.0;
            for (var term = 0u; term < SIDE; term++) {
                wanted += element(row, term) * element(term, column + lane);
            }
            atomicAdd(&right_elements, u32(product[thread][lane] == wanted));
        }
    }
    workgroupBarrier();
    if thread == 0u {
        report[params.slot] = atomicLoad(&right_elements);
    }
}
