// index_leaves.wgsl: notes each box's leaf. An invocation takes one leaf.
#import boxes/nms/state

var<storage, read> order: array<vec2<u32>>;
var<storage, read_write> leaves: array<u32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let leaf = global_index(at);
    if leaf < params.count {
        leaves[order[leaf].y] = leaf;
    }
}
