// staged_points.wgsl: for a client of meet_all.wgsl. An invocation fetches a quad of points a stage ahead.
//
// Few quads matter to one query, but most matter to some query of a workgroup. So each invocation first marks its own,
// and then all take their marked ones together. The client supplies `meet_quad(query, ask, quad)`.
#import points/positions, points/search/meet_all

// With NONE as the row of a point that is not finite, or past the last.
struct Quad {
    points: Four,
    rows: vec4<u32>,
}

var<storage, read> points: array<u32>;

var<workgroup> staged: array<Quad, ASKERS>;
var<workgroup> most_marks: atomic<u32>;

var<private> fetched: array<vec4<u32>, 3>;

fn coordinates(rows: vec4<u32>, axis: u32) -> vec4<u32> {
    let at = 3u * rows + axis;
    return vec4(points[at.x], points[at.y], points[at.z], points[at.w]);
}

fn own_rows(first: u32, thread: u32) -> vec4<u32> {
    return first + 4u * thread + vec4(0u, 1u, 2u, 3u);
}

fn fetch(rows: vec2<u32>, thread: u32) {
    if rows.x < rows.y {
        let read = min(own_rows(rows.x, thread), vec4(rows.y - 1u));
        fetched = array(coordinates(read, 0u), coordinates(read, 1u), coordinates(read, 2u));
    }
}

// The invocation's quad of this stage.
fn next_quad(rows: vec2<u32>, thread: u32) -> Quad {
    let exponents = max(fetched[0] & vec4(INFINITY), max(fetched[1] & vec4(INFINITY), fetched[2] & vec4(INFINITY)));
    let are_points = (own_rows(rows.x, thread) < rows.yyyy) & (exponents != vec4(INFINITY));
    // Far from any real query.
    let far = vec4(1e18);
    let four = Four(
        select(far, bitcast<vec4<f32>>(fetched[0]), are_points),
        select(far, bitcast<vec4<f32>>(fetched[1]), are_points),
        select(far, bitcast<vec4<f32>>(fetched[2]), are_points),
    );
    fetch(rows + vec2(STAGED, 0u), thread);
    atomicStore(&most_marks, 0u);
    return Quad(four, select(vec4(NONE), own_rows(rows.x, thread), are_points));
}

fn mark(quad: u32, point: vec3<f32>, limit: u32) -> u32 {
    return u32(may_be_within(staged[quad].points, point, limit));
}

// A bit for each of up to 32 quads. Those past the `end` are from an earlier stage, or unwritten.
fn marks_from(first: u32, end: u32, point: vec3<f32>, limit: u32) -> u32 {
    var marks = 0u;
    for (var quad = first; quad < end; quad += 4u) {
        let four = mark(quad, point, limit) | (mark(quad + 1u, point, limit) << 1u)
            | (mark(quad + 2u, point, limit) << 2u) | (mark(quad + 3u, point, limit) << 3u);
        marks |= (four & (15u >> (4u - min(end - quad, 4u)))) << (quad - first);
    }
    return marks;
}

// Meets, in order, those of `count` staged quads that may have a point within `limit`.
fn meet_staged(query: u32, ask: Ask, count: u32, limit: u32, is_asking: bool) {
    let all = vec2(marks_from(0u, min(count, 32u), ask.point, limit), marks_from(32u, count, ask.point, limit));
    var marks = select(vec2(0u), all, is_asking);
    let own = countOneBits(marks.x) + countOneBits(marks.y);
    if own > 0u {
        atomicMax(&most_marks, own);
    }
    // FXC wants the loop as long for all.
    let most = workgroupUniformLoad(&most_marks);
    for (var turn = 0u; turn < most; turn++) {
        if turn < own {
            let quad = select(firstTrailingBit(marks.x), 32u + firstTrailingBit(marks.y), marks.x == 0u);
            marks &= marks - select(vec2(1u, 0u), vec2(0u, 1u), marks.x == 0u);
            meet_quad(query, ask, staged[quad]);
        }
    }
}
