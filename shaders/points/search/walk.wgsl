// walk.wgsl: one invocation's search of the tree, depth first, and into the most promising seat first.
//
// The client supplies:
// - `node_at(level, node) -> Node`;
// - `least_measures(ask, node) -> vec4<u32>`: a cheap lower bound for each seat, or NONE if nothing there can match;
// - `measure_of(ask, bounds, least, is_item) -> u32`: an item's measure, or a lower bound for a node, or NONE;
// - `worst_key() -> vec2<u32>`, which an item's key must be before, and `offer(key)`, which takes such a one.
// None of them may have a loop. A walk that takes too long is given up, and sweep.wgsl does its work.
#import common/exact, points/search/asks, points/tree/nodes

// Walks differ in length, so small workgroups keep a GPU fuller.
override WALKERS: u32; // 64, 4
const MAX_STEPS = 16384u;

var<storage, read> asks: array<Ask>;
var<storage, read_write> unfinished: array<atomic<u32>>;

fn walker_index(at: Invocation) -> u32 {
    return workgroup_index(at.workgroup, at.workgroups) * WALKERS + at.thread;
}

fn give_up(index: u32) {
    atomicStore(&unfinished[FIRST_UNFINISHED + atomicAdd(&unfinished[0], 1u)], index);
}

fn least_of(four: vec4<u32>) -> u32 {
    return min(min(four.x, four.y), min(four.z, four.w));
}

// Four bits for each of 16 levels.
fn on_level(level: u32, seats: u32) -> vec2<u32> {
    let shifted = seats << (4u * (level % 8u));
    return select(vec2(shifted, 0u), vec2(0u, shifted), level >= 8u);
}

// Returns whether it finished.
fn walk(ask: Ask) -> bool {
    try_rounding(ask.start >> 31u);
    // It starts at the lowest node that covers the cloud.
    let last = ask.end - 1u;
    var level = firstLeadingBit((ask.start ^ last) | 1u) / 2u % 16u;
    var index = (ask.start / 4u) >> (2u * level);
    // The seats that are still to be seen, of this node and of its ancestors.
    var pending = on_level(level, select(0u, 15u, ask.start < ask.end));
    for (var step = 0u; step < MAX_STEPS && any(pending != vec2(0u)); step++) {
        let lowest = select(firstTrailingBit(pending.x), 32u + firstTrailingBit(pending.y), pending.x == 0u) / 4u;
        index >>= 2u * (lowest - level);
        level = lowest;

        let node = node_at(level, index);
        let seats = 4u * index + vec4(0u, 1u, 2u, 3u);
        let are_in_cloud = (seats >= vec4(ask.start >> (2u * level))) & (seats <= vec4(last >> (2u * level)));
        let least = least_measures(ask, node);
        let are_open = are_in_cloud & (node.rows != vec4(NONE)) & are_before(least, node.rows, worst_key());
        let waiting = select(pending.x, pending.y, level >= 8u) >> (4u * (level % 8u));
        let bits = select(vec4(0u), vec4(1u, 2u, 4u, 8u), are_open) & vec4(waiting);
        let open = bits.x | bits.y | bits.z | bits.w;
        pending &= ~on_level(level, 15u);
        if open != 0u {
            let measures = select(least, vec4(NONE), bits == vec4(0u));
            let rows = select(vec4(NONE), node.rows, measures == vec4(least_of(measures)));
            let seat = least_of(select(vec4(3u), vec4(0u, 1u, 2u, 3u), rows == vec4(least_of(rows))));
            pending |= on_level(level, open & ~(1u << seat));
            let key = vec2(measure_of(ask, in_seat(node, seat), least_of(measures), level == 0u), least_of(rows));
            if is_before(key, worst_key()) {
                if level == 0u {
                    offer(key);
                } else {
                    level--;
                    index = 4u * index + seat;
                    pending |= on_level(level, 15u);
                }
            }
        }
    }
    return all(pending == vec2(0u));
}
