// index_insert.wgsl: adds the chunk's kept boxes to the index. An invocation takes one, and climbs from its leaf.
//
// It stops at a node that it does not widen: whoever made that node so wide takes it further up.

@group(0) @binding(2) var<storage, read> ranked: array<Ranked>;
@group(0) @binding(3) var<storage, read> kept_ranks: array<u32>;
@group(0) @binding(4) var<storage, read> leaves: array<u32>;
// Each `Node`, a word at a time.
@group(0) @binding(5) var<storage, read_write> nodes: array<array<atomic<u32>, 12>>;

// Looking first spares the nodes near the root most of the writes.
fn raise(node: u32, word: u32, key: u32) -> bool {
    return atomicLoad(&nodes[node][word]) < key && atomicMax(&nodes[node][word], key) < key;
}

fn raise_three(node: u32, word: u32, keys: vec3<u32>) -> bool {
    return raise(node, word, keys.x) | raise(node, word + 1u, keys.y) | raise(node, word + 2u, keys.z);
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let position = kept_before_chunk() + global_index(at);
    if position >= atomicLoad(&report[params.kept_slot + 1u]) {
        return;
    }
    let rank = kept_ranks[position];
    let record = ranked[rank];
    let own = node_of(record, rank);
    var child = params.first_leaf + leaves[rank];
    var climbs = can_overlap(record.core);
    while climbs {
        let node = parent_of(child);
        let bit = 1u << ((child - 1u) % FAN_OUT);
        let is_new = (atomicOr(&nodes[node][11], bit) & bit) == 0u;
        let widens = raise_three(node, 0u, own.cores.xyz) | raise(node, 3u, own.cores.w) | raise_three(node, 4u, own.sizes.xyz)
            | raise(node, 7u, own.sizes.w) | raise_three(node, 8u, own.labels);
        climbs = (is_new || widens) && node != 0u;
        child = node;
    }
}
