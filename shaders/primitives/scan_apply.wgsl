// scan_apply.wgsl: the second half of a scan. It hands each item the sum before it and its segment's total.
//
// See scan_totals.wgsl for what the client supplies. Each workgroup adds up the block totals for itself, which saves
// a dispatch; with at most 16,384 blocks that is 64 loads for an invocation.
#import common/workgroup_scan

var<storage, read_write> block_totals: array<u32>;

// One spare cell in 32 keeps the runs of SCAN_ROUNDS items on different banks.
var<workgroup> scan_block: array<u32, SCAN_BLOCK + SCAN_BLOCK / 32u>;
var<workgroup> scan_earlier_blocks: atomic<u32>;
var<workgroup> scan_later_blocks: atomic<u32>;

fn scan_cell(item: u32) -> u32 {
    return item + item / 32u;
}

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let index = index_of(workgroup);
    let blocks = ceil_div(params.items, SCAN_BLOCK);
    let segment = index / blocks;
    let block = index % blocks;
    if segment >= params.segments {
        return;
    }
    if thread == 0u {
        atomicStore(&scan_earlier_blocks, 0u);
        atomicStore(&scan_later_blocks, 0u);
    }

    // Neighbouring invocations load neighbouring items, then each sums a run of consecutive ones.
    var values: array<u32, SCAN_ROUNDS>;
    for (var round = 0u; round < SCAN_ROUNDS; round++) {
        let item = block * SCAN_BLOCK + round * THREADS + thread;
        if item < params.items {
            values[round] = scan_item(segment, item);
        }
    }
    var others = vec2(0u);
    for (var other = thread; other < blocks; other += THREADS) {
        let sum = block_totals[segment * blocks + other];
        others += select(vec2(0u, sum), vec2(sum, 0u), other < block);
    }
    for (var round = 0u; round < SCAN_ROUNDS; round++) {
        scan_block[scan_cell(round * THREADS + thread)] = values[round];
    }
    workgroupBarrier();
    if thread < blocks {
        atomicAdd(&scan_earlier_blocks, others.x);
        atomicAdd(&scan_later_blocks, others.y);
    }
    var run: array<u32, SCAN_ROUNDS>;
    var run_sum = 0u;
    for (var step = 0u; step < SCAN_ROUNDS; step++) {
        run[step] = run_sum;
        run_sum += scan_block[scan_cell(thread * SCAN_ROUNDS + step)];
    }
    let before_run = workgroup_scan(thread, run_sum).before;
    for (var step = 0u; step < SCAN_ROUNDS; step++) {
        scan_block[scan_cell(thread * SCAN_ROUNDS + step)] = before_run + run[step];
    }
    workgroupBarrier();

    let before_block = atomicLoad(&scan_earlier_blocks);
    let total = before_block + atomicLoad(&scan_later_blocks);
    for (var round = 0u; round < SCAN_ROUNDS; round++) {
        let local = round * THREADS + thread;
        let item = block * SCAN_BLOCK + local;
        if item < params.items {
            scan_emit(segment, item, values[round], before_block + scan_block[scan_cell(local)], total);
        }
    }
}
