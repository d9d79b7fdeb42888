// meet.wgsl: the client of meet_all.wgsl for the lowest box that holds a point.
#import points/boxes/frame, points/search/meet_all

var<storage, read> frames: array<Frame>;
var<storage, read_write> indices: array<u32>;

var<workgroup> staged: array<Frame, STAGED>;

var<private> lowest: u32;

fn begin(query: u32, ask: Ask, rows: vec2<u32>, thread: u32) {
    lowest = NONE;
}

fn row_if_held(ask: Ask, rows: vec2<u32>, seat: u32) -> u32 {
    return select(NONE, rows.x + seat, holds(staged[seat], ask.point));
}

fn meet(query: u32, ask: Ask, rows: vec2<u32>, thread: u32) {
    // Seats past the last box repeat it, and so never come first.
    let seats = min(4u * ceil_div(rows.y - rows.x, 4u), STAGED);
    for (var first = 0u; first < seats; first += ASKERS) {
        staged[first + thread] = frames[min(rows.x + first + thread, rows.y - 1u)];
    }
    workgroupBarrier();
    for (var seat = 0u; seat < seats; seat += 4u) {
        lowest = min(lowest, min(row_if_held(ask, rows, seat), row_if_held(ask, rows, seat + 1u)));
        lowest = min(lowest, min(row_if_held(ask, rows, seat + 2u), row_if_held(ask, rows, seat + 3u)));
    }
    lowest = select(NONE, lowest, ask.start < ask.end);
}

fn end(query: u32) {
    indices[query] = lowest;
}
