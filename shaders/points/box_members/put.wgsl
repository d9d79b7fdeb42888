// put.wgsl: writes a row of the output, with the cell of the box in which the point lies.
#import points/box_members/members, points/boxes/frame

var<storage, read> points: array<u32>;
var<storage, read> boxes: array<u32>;
var<storage, read> frames: array<Frame>;
var<storage, read_write> members: array<u32>;

fn point_at(row: u32) -> vec3<u32> {
    return vec3(points[3u * row], points[3u * row + 1u], points[3u * row + 2u]);
}

fn cell_along(place: u32, side: u32, cells: u32) -> u32 {
    let cell = exact_div(exact_add(place, exact_mul(side, HALF)), exact_div(side, exact_from(cells)));
    // Past infinity lie NaN and all that is negative. The cap is 2^31.
    return select(min(u32(bitcast<f32>(min(cell, 0x4f000000u))), cells - 1u), 0u, cell > INFINITY);
}

fn put_member(at: u32, box: u32, point: u32) {
    let place = place_in(frames[box], bitcast<vec3<f32>>(point_at(point)));
    var cell = 0u;
    for (var axis = 0u; axis < 3u; axis++) {
        let cells = params.grid[axis];
        if cells > 1u {
            cell = cell * cells + cell_along(place[axis], boxes[7u * box + 3u + axis], cells);
        }
    }
    members[3u * at] = box;
    members[3u * at + 1u] = point;
    members[3u * at + 2u] = cell;
}
