// meet.wgsl: the client of meet_all.wgsl for the lowest rows in a ball.
//
// Queries in a row are often close together, and so are points. So a workgroup's queries are parted at their widest
// jump, and only the quads that are near the bounds of either part are staged.
#import points/ball_query/reach, points/search/staged_points

var<storage, read_write> indices: array<u32>;

// Its square, with the invocation after it in the lowest bits.
var<workgroup> widest_jump: atomic<u32>;
// The low and the high corner of each part, as `ordered` gives them.
var<workgroup> corners: array<atomic<u32>, 12>;
// A bit for each invocation whose quad is near.
var<workgroup> near_bits: array<atomic<u32>, 2>;
var<workgroup> near_count: u32;

var<private> first_bounds: mat2x3<f32>;
var<private> second_bounds: mat2x3<f32>;
var<private> found: u32;

fn corner(first: u32) -> vec3<f32> {
    let x = from_ordered(atomicLoad(&corners[first]));
    return vec3(x, from_ordered(atomicLoad(&corners[first + 1u])), from_ordered(atomicLoad(&corners[first + 2u])));
}

fn begin(query: u32, ask: Ask, rows: vec2<u32>, thread: u32) {
    fetch(rows, thread);
    if thread < 12u {
        atomicStore(&corners[thread], select(0u, NONE, thread % 6u < 3u));
        atomicStore(&near_bits[thread % 2u], 0u);
        atomicStore(&widest_jump, 0u);
    }
    workgroupBarrier();
    if thread > 0u {
        let before = ask_of(max(query, 1u) - 1u, rows).point;
        atomicMax(&widest_jump, (least_square_distance(ask.point, before) & ~(ASKERS - 1u)) | thread);
    }
    workgroupBarrier();
    let part = select(0u, 6u, thread >= atomicLoad(&widest_jump) % ASKERS);
    for (var axis = 0u; axis < 3u; axis++) {
        let place = ordered(bitcast<u32>(ask.point[axis]));
        atomicMin(&corners[part + axis], place);
        atomicMax(&corners[part + 3u + axis], place);
    }
    workgroupBarrier();
    first_bounds = mat2x3(corner(0u), corner(3u));
    second_bounds = mat2x3(corner(6u), corner(9u));
}

fn is_near(four: Four, bounds: mat2x3<f32>) -> bool {
    let outside = Four(
        four.x - min(max(four.x, bounds[0].xxxx), bounds[1].xxxx),
        four.y - min(max(four.y, bounds[0].yyyy), bounds[1].yyyy),
        four.z - min(max(four.z, bounds[0].zzzz), bounds[1].zzzz),
    );
    return may_be_within(outside, vec3(0.0), params.outside);
}

// Returns how many are staged.
fn stage_if_near(quad: Quad, thread: u32) -> u32 {
    let is_staged = is_near(quad.points, first_bounds) | is_near(quad.points, second_bounds);
    let own_bit = 1u << (thread % 32u);
    if is_staged {
        atomicOr(&near_bits[thread / 32u], own_bit);
    }
    workgroupBarrier();
    let bits = vec2(atomicLoad(&near_bits[0]), atomicLoad(&near_bits[1]));
    let before = countOneBits(bits & select(vec2(own_bit - 1u, 0u), vec2(NONE, own_bit - 1u), thread >= 32u));
    if is_staged {
        staged[before.x + before.y] = quad;
    }
    if thread == ASKERS - 1u {
        near_count = before.x + before.y + u32(is_staged);
    }
    let count = workgroupUniformLoad(&near_count);
    atomicStore(&near_bits[thread % 2u], 0u);
    return count;
}

fn take(query: u32, row: u32, is_inside: bool) {
    if is_inside && found < params.columns {
        indices[query * params.columns + found] = row;
        found++;
    }
}

fn meet_quad(query: u32, ask: Ask, quad: Quad) {
    if found < params.columns {
        var inside = (square_distances_of(quad.points, ask.point) < vec4(params.outside)) & (quad.rows != vec4(NONE));
        if params.has_cells != 0u {
            let rows = select(vec4(ask.start), quad.rows, inside);
            inside &= vec4(is_in_reach(ask, rows.x), is_in_reach(ask, rows.y), is_in_reach(ask, rows.z), is_in_reach(ask, rows.w));
        }
        take(query, quad.rows.x, inside.x);
        take(query, quad.rows.y, inside.y);
        take(query, quad.rows.z, inside.z);
        take(query, quad.rows.w, inside.w);
    }
}

fn meet(query: u32, ask: Ask, rows: vec2<u32>, thread: u32) {
    let count = stage_if_near(next_quad(rows, thread), thread);
    if count > 0u {
        meet_staged(query, ask, count, params.outside, ask.start < ask.end && found < params.columns);
    }
}

fn end(query: u32) {
    for (var column = found; column < params.columns; column++) {
        indices[query * params.columns + column] = NONE;
    }
}
