// sweep.wgsl: a workgroup tests every item of a cloud for an ask whose walk was given up, as for a query at the centre
// of a sphere of points. The client supplies what walk.wgsl says.
#import common/exact, points/search/asks, points/tree/nodes

const SWEPT_AT_ONCE = 4194304u;

var<storage, read> asks: array<Ask>;
var<storage, read> unfinished: array<u32>;

// An invocation is offered every THREADSth item.
fn sweep(ask: Ask, thread: u32) {
    try_rounding(ask.start >> 31u);
    let start = ask.start + params.swept;
    for (var first = start; first < min(ask.end, start + SWEPT_AT_ONCE); first += THREADS) {
        let place = min(first + thread, ask.end - 1u);
        let node = node_at(0u, place / 4u);
        let item = in_seat(node, place % 4u);
        let least = least_measures(ask, node)[place % 4u];
        if place == first + thread && item.row != NONE && is_before(vec2(least, item.row), worst_key()) {
            let key = vec2(measure_of(ask, item, least, true), item.row);
            if is_before(key, worst_key()) {
                offer(key);
            }
        }
    }
}
