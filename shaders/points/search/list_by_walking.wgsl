// list_by_walking.wgsl: an invocation walks the tree for one ask, and writes its list.
#import points/search/list, points/search/walk

@compute @workgroup_size(WALKERS)
fn main(at: Invocation) {
    let index = walker_index(at);
    if index >= params.asks {
        return;
    }
    let unused = 4u * QUADS - params.width;
    var ask = asks[index];
    if !start_list(index, unused) {
        ask.end = ask.start;
    }
    if walk(ask) {
        store_list(index, unused);
    } else {
        give_up(index);
    }
}
