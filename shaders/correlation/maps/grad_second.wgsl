// grad_second.wgsl: adds a slab's share to the packed gradient of every level of fmap2.
//
// A workgroup takes a strip of four cells and LANES quads of channels, and gathers from the windows that touch the
// strip. Its teams take turns along the sorted windows and then add up in a fixed order, so every run agrees. No
// two edges of a slab have the same frame. `count` is the number of strips in all levels.
#import correlation/lookup/position, correlation/lookup/slab, correlation/maps/corners, correlation/maps/levels
#import primitives/groups/ordered_sum

const LANES = 32u;
const TEAMS = THREADS / LANES;

var<storage, read> windows: array<f32>;
var<storage, read> first: array<vec4<f32>>;
var<storage, read_write> grad_second: array<vec4<f32>>;

var<workgroup> team_sums: array<vec4<f32>, THREADS>;

struct Strip {
    cell: vec2<u32>,
    level: u32,
}

// Coarse levels come first: their strips have the most windows, and should start early.
fn strip_of(index: u32) -> Strip {
    var rest = index;
    var level = params.levels - 1u;
    while level > 0u && rest >= ceil_div(plane_size(level).x, 4u) * plane_size(level).y {
        rest -= ceil_div(plane_size(level).x, 4u) * plane_size(level).y;
        level--;
    }
    let across = ceil_div(plane_size(level).x, 4u);
    return Strip(vec2(rest % across * 4u, rest / across), level);
}

// A choice and not a zero weight, so that a non-finite feature stays out of cells that its window does not touch.
fn add(sum: vec4<f32>, features: vec4<f32>, row: u32, column: u32) -> vec4<f32> {
    return select(sum, sum + windows[row + min(column, span() - 1u)] * features, column < span());
}

alias Sum = mat4x4<f32>;

// The windows of one edge and level that reach `above` - 1 rows below the strip, with keys from `key` on.
struct Context {
    edge: u32,
    level: u32,
    above: u32,
    key: u32,
    // The edge's pixels in `first`, and the quad of channels to take.
    pixels: u32,
    quad: u32,
}

fn add_member(sums: Sum, own: Context, entry: vec2<u32>) -> Sum {
    let features = first[(own.pixels + entry.y) * params.depth + own.quad];
    let row = window_start(own.edge * params.band + entry.y, own.level) + (span() - own.above) * span();
    let column = span() - 1u - (entry.x - own.key);
    return mat4x4(
        add(sums[0], features, row, column),
        add(sums[1], features, row, column + 1u),
        add(sums[2], features, row, column + 2u),
        add(sums[3], features, row, column + 3u),
    );
}

fn gather(edge: u32, strip: Strip, quad: u32, team: u32) -> mat4x4<f32> {
    let grid = corner_grid(strip.level);
    let keys = min(span() + 3u, grid.x - strip.cell.x);
    let pixels = edges[params.first_edge + edge].first * params.image_pixels + params.first_pixel;
    var key = first_key(edge, strip.level) + strip.cell.y * grid.x + strip.cell.x;
    var sums = mat4x4<f32>();
    for (var above = 1u; above <= span(); above++) {
        let members = members_of(key, keys) + vec2(team, 0u);
        sums = add_members(sums, Context(edge, strip.level, above, key, pixels, quad), members, TEAMS);
        key += grid.x;
    }
    return sums;
}

fn add_teams(thread: u32, sum: vec4<f32>, at: u32, is_wanted: bool) {
    team_sums[thread] = sum;
    workgroupBarrier();
    if thread < LANES && is_wanted {
        var total = grad_second[at];
        for (var team = 0u; team < TEAMS; team++) {
            total += team_sums[team * LANES + thread];
        }
        grad_second[at] = total;
    }
    workgroupBarrier();
}

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let index = index_of(workgroup);
    let blocks = ceil_div(params.depth, LANES);
    let edge_count = params.pixels / params.band;
    if index / blocks / edge_count >= params.count {
        return;
    }
    let strip = strip_of(index / blocks / edge_count);
    let edge = index / blocks % edge_count;
    let quad = index % blocks * LANES + thread % LANES;
    var sums = mat4x4<f32>();
    if quad < params.depth {
        sums = gather(edge, strip, quad, thread / LANES);
    }
    let width = plane_size(strip.level).x;
    let plane = edges[params.first_edge + edge].second * params.cells + level_start(strip.level);
    let at = (plane + strip.cell.y * width + strip.cell.x) * params.depth + quad;
    let cells = select(0u, width - strip.cell.x, quad < params.depth);
    add_teams(thread, sums[0], at, cells > 0u);
    add_teams(thread, sums[1], at + params.depth, cells > 1u);
    add_teams(thread, sums[2], at + 2u * params.depth, cells > 2u);
    add_teams(thread, sums[3], at + 3u * params.depth, cells > 3u);
}
