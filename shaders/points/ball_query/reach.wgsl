// reach.wgsl: the test of a point's cell.
#import points/search/asks

var<storage, read> cells: array<i32>;

fn is_in_reach(ask: Ask, row: u32) -> bool {
    let cell = vec3(cells[3u * row], cells[3u * row + 1u], cells[3u * row + 2u]);
    return all(bitcast<vec3<u32>>(max(cell, ask.cell)) - bitcast<vec3<u32>>(min(cell, ask.cell)) <= params.reach);
}
