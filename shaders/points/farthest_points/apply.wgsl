// apply.wgsl: narrows the gaps by a round's picks.
//
// A pick can only change the groups, and within those the buckets, that are nearer to it than their widest gap. Each
// invocation tests a group; then a bucket of such groups; then a quad of such buckets. Loops over a set of picks are as
// long as the largest set, as FXC wants them alike for all invocations.
#import points/farthest_points/round

// A larger cloud takes several turns, between which the work can stop.
const POINTS_IN_TURN = 524288u;

// Each group's number (x) and the picks that are near it (y).
var<workgroup> near_groups: array<vec2<u32>, THREADS>;
var<workgroup> picks_near_listed: array<u32, THREADS>;
// The widest gap and its lowest row: of each group, and of each listed bucket.
var<workgroup> group_gaps: array<atomic<u32>, THREADS>;
var<workgroup> group_rows: array<atomic<u32>, THREADS>;
var<workgroup> bucket_gaps: array<atomic<u32>, THREADS>;
var<workgroup> bucket_rows: array<atomic<u32>, THREADS>;
var<workgroup> near_group_count: atomic<u32>;
var<workgroup> largest_set: atomic<u32>;
// How many buckets this turn has listed in all. Not resetting it saves barriers.
var<workgroup> buckets_listed: atomic<u32>;

// Those of up to `most` picks that may change a bucket. The first changes all, as rows that are no candidates drop out.
fn near_picks(bucket: Bucket, picks: u32, most: u32, is_first: bool) -> u32 {
    var left = select(picks, 0u, bucket.row == NONE);
    var near = select(0u, left, is_first);
    for (var turn = 0u; turn < most; turn++) {
        let pick = picked[firstTrailingBit(left) % MOST_PICKS];
        let nearest = nearest_within(bucket.low, bucket.high, pick);
        // A difference of 2^65 leaves an infinite gap as it is.
        let is_near = (least_square_distance(nearest, pick) < bucket.gap) & all(abs(nearest - pick) < vec3(3.7e19));
        near |= select(0u, left & ~(left - 1u), is_near);
        left &= left - 1u;
    }
    return near;
}

// Narrows the gaps in the listed buckets, and finds each one's widest.
fn change_buckets(job: Job, count: u32, most: u32, thread: u32, steps: Steps) {
    for (var first = 0u; first < (count << job.bucket_shift); first += THREADS) {
        let slot = min((first + thread) >> job.bucket_shift, count - 1u);
        let quad = listed_quad(job, first + thread, count);
        let at = select(quad, job.first_quad, quad == NONE);
        let four = placed[at];
        var standing = Standing(vec4(0u), vec4(NONE));
        if quad != NONE {
            standing = standings[quad];
        }
        var left = select(picks_near_listed[slot], 0u, quad == NONE);
        for (var turn = 0u; turn < most; turn++) {
            if left != 0u {
                standing.gaps = min(standing.gaps, square_distances_of(four, picked[firstTrailingBit(left)]));
                left &= left - 1u;
            }
        }
        let gap = max(max(standing.gaps.x, standing.gaps.y), max(standing.gaps.z, standing.gaps.w));
        if quad != NONE {
            standings[quad].gaps = standing.gaps;
            atomicMax(&bucket_gaps[slot], gap);
        }
        workgroupBarrier();
        if gap == atomicLoad(&bucket_gaps[slot]) {
            let rows = select(vec4(NONE), standing.rows, standing.gaps == vec4(gap));
            atomicMin(&bucket_rows[slot], min(min(rows.x, rows.y), min(rows.z, rows.w)));
        }
        *steps += 1u + most;
    }
    workgroupBarrier();
}

fn change_groups(job: Job, count: u32, most: u32, is_first: bool, thread: u32, steps: Steps) {
    var listed_before = 0u;
    for (var first = 0u; first < (count << job.group_shift); first += THREADS) {
        let place = (first + thread) >> job.group_shift;
        let group = near_groups[min(place, count - 1u)];
        let index = (group.x << job.group_shift) + (thread & ((1u << job.group_shift) - 1u));
        var bucket = no_points();
        if place < count {
            bucket = bucket_at(job, index);
        }
        let picks = near_picks(bucket, group.y, most, is_first);
        var slot = NONE;
        if picks != 0u {
            slot = atomicAdd(&buckets_listed, 1u) - listed_before;
            listed[slot] = index;
            picks_near_listed[slot] = picks;
            atomicStore(&bucket_gaps[slot], 0u);
            atomicStore(&bucket_rows[slot], NONE);
        }
        let now_listed = workgroupUniformLoad(&buckets_listed);
        change_buckets(job, now_listed - listed_before, most, thread, steps);
        listed_before = now_listed;
        if slot != NONE {
            bucket.gap = atomicLoad(&bucket_gaps[slot]);
            bucket.row = atomicLoad(&bucket_rows[slot]);
            buckets[job.first_bucket + index] = bucket;
        }
        if bucket.gap > atomicLoad(&group_gaps[group.x]) {
            atomicMax(&group_gaps[group.x], bucket.gap);
        }
        workgroupBarrier();
        if bucket.row != NONE && bucket.gap == atomicLoad(&group_gaps[group.x]) {
            atomicMin(&group_rows[group.x], bucket.row);
        }
        *steps += 1u + most;
    }
}

// Takes a turn, and returns the invocation's group as it then is.
fn apply(job: Job, now: Progress, groups_in_turn: u32, before: Bucket, thread: u32, steps: Steps) -> Bucket {
    if thread == 0u {
        atomicStore(&near_group_count, 0u);
        atomicStore(&largest_set, 0u);
        atomicStore(&buckets_listed, 0u);
    }
    workgroupBarrier();
    let count = now.picks - now.applied;
    let offered = select(0u, NONE >> (MOST_PICKS - count), thread - now.group < groups_in_turn);
    let picks = near_picks(before, offered, count, now.applied == 0u);
    *steps += 1u + count;
    if picks != 0u {
        near_groups[atomicAdd(&near_group_count, 1u)] = vec2(thread, picks);
        atomicMax(&largest_set, countOneBits(picks));
        atomicStore(&group_gaps[thread], 0u);
        atomicStore(&group_rows[thread], NONE);
    }
    let groups = workgroupUniformLoad(&near_group_count);
    change_groups(job, groups, workgroupUniformLoad(&largest_set), now.applied == 0u, thread, steps);
    storageBarrier();
    workgroupBarrier();
    var own = before;
    if picks != 0u {
        own.gap = atomicLoad(&group_gaps[thread]);
        own.row = atomicLoad(&group_rows[thread]);
    }
    return own;
}
