// nodes.wgsl: a tree of bounds over all items of a batch, in the order of order.wgsl.
//
// A node has four seats. Those of node n on level 0 hold the items from place 4n on, and those on a higher level hold
// the nodes from 4n on of the level below. `params.top_level` has one node. Only the nodes at a cloud's two ends also
// cover other clouds, which makes their bounds loose but not wrong.

// An upright box around some items, and the lowest of their rows. Without a finite item, that is NONE.
struct Bounds {
    low: vec3<f32>,
    high: vec3<f32>,
    row: u32,
}

// The bounds of its seats.
struct Node {
    low_x: vec4<f32>,
    low_y: vec4<f32>,
    low_z: vec4<f32>,
    high_x: vec4<f32>,
    high_y: vec4<f32>,
    high_z: vec4<f32>,
    rows: vec4<u32>,
}

const NODE_WORDS = 28u;

// The levels are stored from the top down.
fn address_of(level: u32, node: u32) -> u32 {
    return (0x55555555u & ((1u << (2u * (params.top_level - level))) - 1u)) + node;
}

fn in_seat(node: Node, seat: u32) -> Bounds {
    let low = vec3(node.low_x[seat], node.low_y[seat], node.low_z[seat]);
    return Bounds(low, vec3(node.high_x[seat], node.high_y[seat], node.high_z[seat]), node.rows[seat]);
}
