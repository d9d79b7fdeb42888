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
    if !walk(ask) {
        give_up(index);
        return;
    }
    for (var quad = 0u; quad < QUADS; quad++) {
        let measures = measures_in(quad);
        let rows = listed_rows[quad];
        for (var seat = 0u; seat < 4u; seat++) {
            if 4u * quad + seat >= unused {
                store(first_place(index) + 4u * quad + seat - unused, vec2(measures[seat], rows[seat]));
            }
        }
    }
}
