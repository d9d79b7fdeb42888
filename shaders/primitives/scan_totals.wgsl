// scan_totals.wgsl: the first half of a scan. It sums each block of SCAN_BLOCK items.
//
// A scan is this file and scan_apply.wgsl, each joined with a client that supplies:
// - `params.items` and `params.segments`: there are that many separate scans, each of that many items;
// - `scan_item(segment, item) -> u32`, and for the second half `scan_emit(segment, item, value, before, total)`.
#import common/workgroup_scan

var<storage, read_write> block_totals: array<u32>;

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let index = index_of(workgroup);
    let blocks = ceil_div(params.items, SCAN_BLOCK);
    let segment = index / blocks;
    if segment >= params.segments {
        return;
    }
    var sum = 0u;
    for (var round = 0u; round < SCAN_ROUNDS; round++) {
        let item = index % blocks * SCAN_BLOCK + round * THREADS + thread;
        if item < params.items {
            sum += scan_item(segment, item);
        }
    }
    let total = workgroup_scan(thread, sum).total;
    if thread == 0u {
        block_totals[index] = total;
    }
}
