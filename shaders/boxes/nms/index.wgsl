// index.wgsl: a tree in which a box finds the kept boxes that may suppress it, however many there are.
//
// Its shape is fixed beforehand. The leaves are all the boxes, in the `order` of index_order.wgsl; node n has the
// FAN_OUT children from FAN_OUT * n + 1 on, and the numbers from `params.first_leaf` on are leaves. The nodes start as
// zeros, and grow to cover each box below them once it is kept.
#import boxes/nms/state

const FAN_OUT = 8u;

// Every key grows outwards.
struct Node {
    cores: vec4<u32>,
    sizes: vec4<u32>,
    // The lowest and the highest group, and the best rank.
    labels: vec3<u32>,
    // A bit for each child with a kept box.
    children: u32,
}

fn node_of(record: Ranked, rank: u32) -> Node {
    return Node(outward_keys(record.core), outward_keys(sizes_of(record)), vec3(~record.group, record.group, ~rank), 0u);
}

fn parent_of(node: u32) -> u32 {
    return (node - 1u) / FAN_OUT;
}
