// count.wgsl: how many entries of each block have each digit.
#import primitives/radix/digits

var<storage, read> entries: array<vec2<u32>>;
var<storage, read_write> counts: array<u32>;

var<workgroup> block_counts: array<atomic<u32>, DIGITS>;

@compute @workgroup_size(DIGITS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let block = index_of(workgroup);
    if block >= blocks() {
        return;
    }
    atomicStore(&block_counts[thread], 0u);
    workgroupBarrier();
    for (var first = 0u; first < BLOCK; first += DIGITS) {
        let index = block * BLOCK + first + thread;
        if index < params.entries {
            atomicAdd(&block_counts[digit_of(entries[index].x)], 1u);
        }
    }
    workgroupBarrier();
    counts[count_at(thread, block)] = atomicLoad(&block_counts[thread]);
}
