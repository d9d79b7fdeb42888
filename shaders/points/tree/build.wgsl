// build.wgsl: fills the seats of LEVELS_AT_ONCE levels of the tree, from `params.level` up.
//
// An invocation takes a seat of the first, whose bounds the client supplies as `bounds_at(seat)`.
#import points/tree/nodes

struct Params {
    items: u32,
    level: u32,
    // Levels below it are not stored.
    lowest_level: u32,
    top_level: u32,
}

const LEVELS_AT_ONCE = 4u;
const LARGEST = 0x7f7fffffu;

var<storage, read_write> nodes: array<u32>;

var<workgroup> seated: array<Bounds, THREADS>;

fn no_bounds() -> Bounds {
    return Bounds(vec3(bitcast<f32>(LARGEST)), vec3(-bitcast<f32>(LARGEST)), NONE);
}

fn joined(a: Bounds, b: Bounds) -> Bounds {
    return Bounds(min(a.low, b.low), max(a.high, b.high), min(a.row, b.row));
}

fn exists(level: u32, node: u32) -> bool {
    return level <= params.top_level && node <= ((params.items - 1u) >> (2u * level + 2u));
}

fn first_word(level: u32, seat: u32) -> u32 {
    return NODE_WORDS * address_of(level, seat / 4u) + seat % 4u;
}

fn put_corner(at: u32, corner: vec3<f32>) {
    nodes[at] = bitcast<u32>(corner.x);
    nodes[at + 4u] = bitcast<u32>(corner.y);
    nodes[at + 8u] = bitcast<u32>(corner.z);
}

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let first_seat = index_of(workgroup) * THREADS + thread;
    var bounds = bounds_at(first_seat);
    for (var step = 0u; step < LEVELS_AT_ONCE; step++) {
        let level = params.level + step;
        let seat = first_seat >> (2u * step);
        let stride = 1u << (2u * step);
        if thread % stride == 0u && level >= params.lowest_level && exists(level, seat / 4u) {
            let at = first_word(level, seat);
            put_corner(at, bounds.low);
            put_corner(at + 12u, bounds.high);
            nodes[at + 24u] = bounds.row;
        }
        seated[thread] = bounds;
        workgroupBarrier();
        if thread % (4u * stride) == 0u {
            let later = joined(seated[thread + 2u * stride], seated[thread + 3u * stride]);
            bounds = joined(joined(bounds, seated[thread + stride]), later);
        }
        workgroupBarrier();
    }
}
