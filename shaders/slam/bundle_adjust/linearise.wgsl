// linearise.wgsl: a workgroup linearises one edge, over a span of its source frame's pixels.
//
// Computes:
// - `records`: for each pixel, the edge's part of B for its target frame, then of u and of C.
// - `terms`: the edge's parts of S and g, as the blocks ii, ij, ji and jj. Only jj is summed over pixels: as
//   J_i = -J_j Ad, the others follow from it.
#import slam/geometry, slam/bundle_adjust/block_sum

struct Params {
    // Where the jobs start in `table`. Each is an edge of the batch, then its rows in `disps`, `targets` and `weights`.
    jobs: u32,
    count: u32,
    // That of the batch, in `motions`.
    first_edge: u32,
    width: u32,
    pixels: u32,
    first_pixel: u32,
    span: u32,
    wants_records: u32,
    wants_terms: u32,
}

var<storage, read> table: array<u32>;
var<storage, read> motions: array<vec4<f32>>;
var<storage, read> disps: array<f32>;
var<storage, read> targets: array<f32>;
var<storage, read> weights: array<f32>;
var<storage, read_write> records: array<vec4<f32>>;
var<storage, read_write> terms: array<f32>;

fn sum_of_pixels(job: u32, motion: Motion, thread: u32) -> Block {
    let edge = table[job];
    let is_stereo = motions[3u * (params.first_edge + edge) + 1u].w != 0.0;
    let intrinsics = motions[3u * (params.first_edge + edge) + 2u];
    let lens = Lens(intrinsics.xy, intrinsics.zw);
    let warp = warp_of(motion, lens);
    let starts = vec3(table[job + 1u], 2u * table[job + 2u], 2u * table[job + 3u]) * params.pixels + params.first_pixel;
    var sum = NO_BLOCK;
    for (var pixel = thread; pixel < params.span; pixel += THREADS) {
        let at = starts + pixel;
        let disp = disps[at.x];
        let wanted = vec2(targets[at.y], targets[at.y + params.pixels]);
        let weight = 0.001 * vec2(weights[at.z], weights[at.z + params.pixels]);
        let point = moved(warp, place_of(params.first_pixel + pixel, params.width) - lens.centre, disp);
        var record = NO_ROW;
        if point.z >= NEAR || is_nan(bitcast<u32>(point.z)) {
            let inverse = 1.0 / point.z;
            let a = point.x * inverse;
            let b = point.y * inverse;
            let d = disp * inverse;
            let f = lens.focus;
            let residual = wanted - lens.centre - f * vec2(a, b);
            let by_depth = f * (motion.shift.xy - vec2(a, b) * motion.shift.z) * inverse;
            // Each is J_j, r and J_d.
            let x = Row(f.x * vec4(d, 0.0, -a * d, -a * b), vec4(f.x * (1.0 + a * a), -f.x * b, residual.x, by_depth.x));
            let y = Row(f.y * vec4(0.0, d, -b * d, -1.0 - b * b), vec4(f.y * a * b, f.y * a, residual.y, by_depth.y));
            record = plus(times(weight.x * by_depth.x, x), weight.y * by_depth.y, y);
            sum = plus_outer(plus_outer(sum, times(weight.x, x), x), times(weight.y, y), y);
        }
        if params.wants_records != 0u {
            let low = record_at(edge, pixel, params.span);
            records[low] = select(record.low, vec4(0.0), is_stereo);
            records[low + params.span] = select(record.high, vec4(0.0, 0.0, record.high.zw), is_stereo);
        }
    }
    return sum;
}

// A column of what J_j is multiplied by: -Ad for the source frame, and I for the target.
fn factor_column(motion: Motion, is_target: bool, column: u32) -> Row {
    let axis = select(vec3(0.0), vec3(1.0), vec3(column % 3u) == vec3(0u, 1u, 2u));
    let turned = select(-rotate(motion.turn, axis), axis, is_target);
    let lever = select(cross(motion.shift, turned), vec3(0.0), is_target);
    return pose_row(select(lever, turned, column < 3u), select(turned, vec3(0.0), column < 3u));
}

// A row of jj times `right` or, in the last column, its right-hand side.
fn right_product(row: u32, right: Row, column: u32) -> f32 {
    return select(pose_dot(total_row(row), right), total_row(row).high.z, column == 6u);
}

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    if index_of(workgroup) >= params.count {
        return;
    }
    let job = params.jobs + 4u * index_of(workgroup);
    let edge = params.first_edge + table[job];
    let motion = Motion(motions[3u * edge], motions[3u * edge + 1u].xyz);
    let sum = sum_of_pixels(job, motion, thread);
    if params.wants_terms == 0u {
        return;
    }
    add_up(thread, sum);
    if thread < 4u * BLOCK {
        let column = thread % 7u;
        let left = factor_column(motion, thread / BLOCK >= 2u, thread % BLOCK / 7u);
        let right = factor_column(motion, thread / BLOCK % 2u == 1u, column);
        let shift = vec3(right_product(0u, right, column), right_product(1u, right, column), right_product(2u, right, column));
        let turn = vec3(right_product(3u, right, column), right_product(4u, right, column), right_product(5u, right, column));
        terms[table[job] * 4u * BLOCK + thread] = pose_dot(left, pose_row(shift, turn));
    }
}
