// choose.wgsl: finds many of the next picks at once, and exactly those that would be found one at a time.
//
// The contenders are all points that stand above the best of the group after the leading ones. A contender is free if
// none above it would narrow its gap. The free ones are the next picks, down to the widest gap that another may keep.
#import points/farthest_points/round

const CONTENDERS = 64u;
// The number of leaders is steered toward this many contenders. With too many, a round makes only one pick.
const WANTED_CONTENDERS = 40u;
// The contenders that one invocation compares its own with.
const SHARE = CONTENDERS * CONTENDERS / THREADS;
// The loop iterations that do not depend on the cloud.
const CHOOSING_STEPS = 64u;

var<storage, read_write> indices: array<u32>;

// A standing is a gap (x) and a row (y).
var<workgroup> group_standings: array<vec2<u32>, THREADS>;
// With the group's number (z).
var<workgroup> leaders: array<vec3<u32>, MOST_PICKS + 1u>;
var<workgroup> contender_standings: array<vec2<u32>, CONTENDERS>;
var<workgroup> contender_points: array<vec3<f32>, CONTENDERS>;
// For each contender: about the highest one that would narrow its gap, or 0; and a bit for each one above it.
var<workgroup> blockers: array<atomic<u32>, CONTENDERS>;
var<workgroup> above: array<atomic<u32>, 2u * CONTENDERS>;

const BUCKET_COUNT = 0u;
const CONTENDER_COUNT = 1u;
const WIDEST_LEFT = 2u;
const PICK_COUNT = 3u;
// Two words, with a bit for each contender.
const FREE = 4u;
const TALLIES = 6u;
var<workgroup> tallies: array<atomic<u32>, TALLIES>;

fn is_above(a: vec2<u32>, b: vec2<u32>) -> bool {
    return (a.x > b.x) | ((a.x == b.x) & (a.y < b.y));
}

fn count_above(first: u32, own: vec2<u32>) -> u32 {
    return u32(is_above(group_standings[first], own)) + u32(is_above(group_standings[first + 1u], own))
        + u32(is_above(group_standings[first + 2u], own)) + u32(is_above(group_standings[first + 3u], own));
}

fn rank_groups(own: vec2<u32>, thread: u32) {
    group_standings[thread] = own;
    if thread <= MOST_PICKS {
        leaders[thread] = vec3(0u, NONE, 0u);
    }
    if thread < TALLIES {
        atomicStore(&tallies[thread], 0u);
    }
    atomicStore(&blockers[thread % CONTENDERS], 0u);
    atomicStore(&above[thread % (2u * CONTENDERS)], 0u);
    workgroupBarrier();
    var rank = 0u;
    for (var first = 0u; first < THREADS; first += 8u) {
        rank += count_above(first, own) + count_above(first + 4u, own);
    }
    if own.y != NONE && rank <= MOST_PICKS {
        leaders[rank] = vec3(own, thread);
    }
}

fn contends(standing: vec2<u32>, bar: vec2<u32>) -> bool {
    return standing.x > 0u && is_above(standing, bar);
}

fn offer(standing: vec2<u32>, point: vec3<f32>, bar: vec2<u32>) {
    if contends(standing, bar) {
        let seat = atomicAdd(&tallies[CONTENDER_COUNT], 1u);
        if seat < CONTENDERS {
            contender_standings[seat] = standing;
            contender_points[seat] = point;
        }
    }
}

// Returns their number. If that is past CONTENDERS, it may be too low, and they are not all listed.
fn list_contenders(job: Job, groups: u32, thread: u32, steps: Steps) -> u32 {
    let bar = leaders[groups].xy;
    for (var first = 0u; first < (groups << job.group_shift); first += THREADS) {
        let rank = (first + thread) >> job.group_shift;
        let leader = leaders[min(rank, groups)];
        let index = (leader.z << job.group_shift) + (thread & ((1u << job.group_shift) - 1u));
        let bucket = bucket_at(job, index);
        if rank < groups && leader.x > 0u && contends(vec2(bucket.gap, bucket.row), bar) {
            let slot = atomicAdd(&tallies[BUCKET_COUNT], 1u);
            if slot < CONTENDERS {
                listed[slot] = index;
            }
        }
    }
    let count = workgroupUniformLoad(&tallies[BUCKET_COUNT]);
    let quads = select(0u, count << job.bucket_shift, count <= CONTENDERS);
    for (var first = 0u; first < quads; first += THREADS) {
        let quad = listed_quad(job, first + thread, count);
        if quad != NONE {
            let standing = standings[quad];
            let four = placed[quad];
            offer(vec2(standing.gaps.x, standing.rows.x), vec3(four.x.x, four.y.x, four.z.x), bar);
            offer(vec2(standing.gaps.y, standing.rows.y), vec3(four.x.y, four.y.y, four.z.y), bar);
            offer(vec2(standing.gaps.z, standing.rows.z), vec3(four.x.z, four.y.z, four.z.z), bar);
            offer(vec2(standing.gaps.w, standing.rows.w), vec3(four.x.w, four.y.w, four.z.w), bar);
        }
    }
    *steps += quads / THREADS;
    return max(count, workgroupUniformLoad(&tallies[CONTENDER_COUNT]));
}

fn compare_contenders(count: u32, thread: u32) {
    let own = min(thread % CONTENDERS, count - 1u);
    let standing = contender_standings[own];
    let point = contender_points[own];
    let first = thread / CONTENDERS * SHARE;
    var higher = 0u;
    var blocker = 0u;
    for (var turn = 0u; turn < SHARE; turn++) {
        let other = min(first + turn, count - 1u);
        let is_higher = other == first + turn && is_above(contender_standings[other], standing);
        higher |= u32(is_higher) << (other % 32u);
        if is_higher && lowered(standing.x, point, contender_points[other]) < standing.x {
            blocker = max(blocker, (contender_standings[other].x | (2u * CONTENDERS - 1u)) - other);
        }
    }
    atomicOr(&above[2u * own + first / 32u], higher);
    atomicMax(&blockers[own], blocker);
    workgroupBarrier();
}

// Returns the number of picks, which is at least 1.
fn pick_contenders(job: Job, done: u32, count: u32, thread: u32) -> u32 {
    compare_contenders(count, thread);
    let own = min(thread, count - 1u);
    let standing = contender_standings[own];
    let blocker = atomicLoad(&blockers[own]);
    if thread < count && blocker == 0u {
        atomicOr(&tallies[FREE + own / 32u], 1u << (own % 32u));
    } else if thread < count {
        let other = ~blocker % CONTENDERS;
        var gap = standing.x;
        if atomicLoad(&blockers[other]) == 0u {
            gap = lowered(gap, contender_points[own], contender_points[other]);
        }
        atomicMax(&tallies[WIDEST_LEFT], gap);
    }
    workgroupBarrier();
    let rank = countOneBits(atomicLoad(&above[2u * own]) & atomicLoad(&tallies[FREE]))
        + countOneBits(atomicLoad(&above[2u * own + 1u]) & atomicLoad(&tallies[FREE + 1u]));
    let is_sure = rank == 0u || standing.x > atomicLoad(&tallies[WIDEST_LEFT]);
    if thread < count && blocker == 0u && is_sure && rank < min(MOST_PICKS, job.samples - done) {
        picked[rank] = contender_points[own];
        indices[job.first_sample + done + rank] = standing.y;
        atomicAdd(&tallies[PICK_COUNT], 1u);
    }
    return workgroupUniformLoad(&tallies[PICK_COUNT]);
}

// `own` is the standing of the invocation's group.
fn choose(job: Job, before: Progress, own: vec2<u32>, thread: u32, steps: Steps) -> Progress {
    var now = before;
    *steps += CHOOSING_STEPS;
    rank_groups(own, thread);
    let best = workgroupUniformLoad(&leaders[0]).xy;
    if best.x == 0u {
        // With no gap left, this pick is also all later ones.
        now.last_pick = select(best.y, now.last_pick, best.y == NONE);
        let repeats = min(THREADS, job.samples - now.picks);
        if thread < repeats {
            indices[job.first_sample + now.picks + thread] = now.last_pick;
        }
        now.picks += repeats;
        now.applied = now.picks;
    } else {
        let found = list_contenders(job, now.leaders, thread, steps);
        let are_listed = found > 0u && found <= CONTENDERS;
        if thread == 0u && !are_listed {
            contender_standings[0] = best;
            contender_points[0] = point_at(best.y);
        }
        workgroupBarrier();
        now.picks += pick_contenders(job, now.picks, select(1u, found, are_listed), thread);
        // It counts only if there is no candidate, and so only one pick.
        now.last_pick = best.y;
        now.leaders = clamp(min(2u * now.leaders, now.leaders * WANTED_CONTENDERS / max(found, 1u)), 1u, MOST_PICKS);
    }
    return now;
}
