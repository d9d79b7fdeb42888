// of_boxes.wgsl: a tree of turned boxes, and the measures with which walk.wgsl finds those that hold a point.
#import points/boxes/frame, points/search/asks, points/tree/nodes

var<storage, read> nodes: array<Node>;
var<storage, read> frames: array<Frame>;

fn node_at(level: u32, node: u32) -> Node {
    return nodes[address_of(level, node)];
}

fn are_between(low: vec4<f32>, high: vec4<f32>, value: f32) -> vec4<bool> {
    return (low <= vec4(value)) & (vec4(value) <= high);
}

fn least_measures(ask: Ask, node: Node) -> vec4<u32> {
    let over = are_between(node.low_x, node.high_x, ask.point.x) & are_between(node.low_y, node.high_y, ask.point.y);
    return select(vec4(NONE), vec4(0u), over & are_between(node.low_z, node.high_z, ask.point.z));
}

fn measure_of(ask: Ask, bounds: Bounds, least: u32, is_item: bool) -> u32 {
    if is_item && !holds(frames[bounds.row], ask.point) {
        return NONE;
    }
    return 0u;
}
