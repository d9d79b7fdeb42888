// pick.wgsl: farthest point sampling. Each pick depends on the one before, so a workgroup makes those of a cloud.
//
// A pick can only change the groups, and within those the buckets, that are nearer to it than their widest gap. Each
// invocation tests a group; then a bucket of four such groups at a time; then the points of such buckets.
// After about STEPS loop iterations the workgroup notes its progress, and the next dispatch goes on from there.
#import points/farthest_points/buckets

const STEPS = 24576u;
// A pick in a larger cloud takes several turns, between which the work can stop.
const POINTS_IN_TURN = 1048576u;

struct Progress {
    picks: u32,
    last_pick: u32,
    // The first that has not yet met the last pick.
    group: u32,
}

var<storage, read> placed: array<f32>;
var<storage, read_write> progress: array<Progress>;
var<storage, read_write> indices: array<u32>;

var<workgroup> resumed: Progress;
// The widest gap and its lowest row: of the cloud, of each group, and of each bucket that is being changed.
var<workgroup> cloud_gap: atomic<u32>;
var<workgroup> cloud_row: atomic<u32>;
var<workgroup> group_gaps: array<atomic<u32>, THREADS>;
var<workgroup> group_rows: array<atomic<u32>, THREADS>;
var<workgroup> bucket_gaps: array<atomic<u32>, THREADS>;
var<workgroup> bucket_rows: array<atomic<u32>, THREADS>;
var<workgroup> near_groups: array<u32, THREADS>;
var<workgroup> near_buckets: array<u32, THREADS>;
// How many have ever been put on those two lists. Never resetting them saves barriers.
var<workgroup> groups_listed: atomic<u32>;
var<workgroup> buckets_listed: atomic<u32>;

// The first pick changes every bucket, as rows that are no candidates then drop out.
fn may_change(bucket: Bucket, pick: vec3<f32>, picks: u32) -> bool {
    let nearest = nearest_within(bucket.low, bucket.high, pick);
    // A difference of 2^65 leaves an infinite gap as it is.
    let is_near = least_square_distance(nearest, pick) < bucket.gap && all(abs(nearest - pick) < vec3(3.7e19));
    return bucket.row != NONE && picks > 0u && (picks == 1u || is_near);
}

// The place of one of the points of the `count` near buckets, or NONE.
fn place_of(job: Job, item: u32, count: u32) -> u32 {
    let listed = item >> job.shift;
    let within = (near_buckets[min(listed, count - 1u)] << job.shift) + (item & ((1u << job.shift) - 1u));
    return select(NONE, job.start + within, listed < count && within < job.points);
}

// Lowers the gaps in the near buckets, and finds each one's widest.
fn change_buckets(job: Job, count: u32, pick: vec3<f32>, thread: u32) {
    let items = count << job.shift;
    var last = vec2(NONE);
    for (var first = 0u; first < items; first += THREADS) {
        let place = place_of(job, first + thread, count);
        last = vec2(NONE);
        if place != NONE {
            let entry = order[place];
            let point = vec3(placed[3u * place], placed[3u * place + 1u], placed[3u * place + 2u]);
            last = vec2(lowered(entry.x, point, pick), entry.y);
            if last.x != entry.x {
                order[place].x = last.x;
            }
            if last.x != NONE {
                atomicMax(&bucket_gaps[(first + thread) >> job.shift], last.x);
            }
        }
    }
    workgroupBarrier();
    for (var first = 0u; first < items; first += THREADS) {
        let place = place_of(job, first + thread, count);
        if place != NONE {
            // Mostly there is one round, whose entry is still at hand.
            var entry = last;
            if first + THREADS < items {
                entry = order[place];
            }
            if entry.x == atomicLoad(&bucket_gaps[(first + thread) >> job.shift]) {
                atomicMin(&bucket_rows[(first + thread) >> job.shift], entry.y);
            }
        }
    }
    workgroupBarrier();
}

// Takes the near groups from the `first` on, as many as there are invocations for. Returns the new `buckets_listed`.
fn change_groups(job: Job, first: u32, count: u32, listed: u32, pick: vec3<f32>, picks: u32, thread: u32) -> u32 {
    let group = near_groups[min(first + thread / BUCKETS_IN_GROUP, count - 1u)];
    let index = group * BUCKETS_IN_GROUP + thread % BUCKETS_IN_GROUP;
    var bucket = no_points();
    if first + thread / BUCKETS_IN_GROUP < count && (index << job.shift) < job.points {
        bucket = buckets[job.first_bucket + index];
    }
    var slot = NONE;
    if may_change(bucket, pick, picks) {
        slot = atomicAdd(&buckets_listed, 1u) - listed;
        near_buckets[slot] = index;
        atomicStore(&bucket_gaps[slot], 0u);
        atomicStore(&bucket_rows[slot], NONE);
    }
    let now_listed = workgroupUniformLoad(&buckets_listed);
    change_buckets(job, now_listed - listed, pick, thread);
    if slot != NONE {
        bucket.gap = atomicLoad(&bucket_gaps[slot]);
        bucket.row = atomicLoad(&bucket_rows[slot]);
        buckets[job.first_bucket + index] = bucket;
    }
    if bucket.row != NONE {
        atomicMax(&group_gaps[group], bucket.gap);
    }
    workgroupBarrier();
    if bucket.row != NONE && bucket.gap == atomicLoad(&group_gaps[group]) {
        atomicMin(&group_rows[group], bucket.row);
    }
    return now_listed;
}

fn group_at(job: Job, group: u32) -> Bucket {
    var bounds = no_points();
    for (var seat = 0u; seat < BUCKETS_IN_GROUP; seat++) {
        let index = group * BUCKETS_IN_GROUP + seat;
        if (index << job.shift) < job.points {
            bounds = joined(bounds, buckets[job.first_bucket + index]);
        }
    }
    return bounds;
}

// The cloud's widest gap (x), and its lowest row (y).
fn widest_of(own: Bucket, thread: u32) -> vec2<u32> {
    if own.row != NONE {
        atomicMax(&cloud_gap, own.gap);
    }
    let gap = workgroupUniformLoad(&cloud_gap);
    if own.row != NONE && own.gap == gap {
        atomicMin(&cloud_row, own.row);
    }
    let row = workgroupUniformLoad(&cloud_row);
    if thread == 0u {
        atomicStore(&cloud_gap, 0u);
        atomicStore(&cloud_row, NONE);
    }
    return vec2(gap, row);
}

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let number = params.first_job + index_of(workgroup);
    if number >= params.jobs {
        return;
    }
    let job = jobs[number];
    if thread == 0u {
        resumed = Progress(0u, NONE, 0u);
        if params.is_resumed != 0u {
            resumed = progress[number];
        }
        atomicStore(&cloud_gap, 0u);
        atomicStore(&cloud_row, NONE);
        atomicStore(&groups_listed, 0u);
        atomicStore(&buckets_listed, 0u);
    }
    var now = workgroupUniformLoad(&resumed);
    if now.picks == job.samples {
        return;
    }
    let groups_in_turn = (POINTS_IN_TURN / BUCKETS_IN_GROUP) >> job.shift;
    var own = group_at(job, thread);
    var groups_before = 0u;
    var buckets_before = 0u;

    for (var steps = 0u; steps < STEPS && now.picks < job.samples; steps += 2u) {
        var pick = vec3(0.0);
        if now.last_pick != NONE {
            pick = point_at(now.last_pick);
        }
        let is_near = thread - now.group < groups_in_turn && may_change(own, pick, now.picks);
        if is_near {
            near_groups[atomicAdd(&groups_listed, 1u) - groups_before] = thread;
            atomicStore(&group_gaps[thread], 0u);
            atomicStore(&group_rows[thread], NONE);
        }
        let count = workgroupUniformLoad(&groups_listed) - groups_before;
        groups_before += count;
        for (var first = 0u; first < count; first += THREADS / BUCKETS_IN_GROUP) {
            let listed = change_groups(job, first, count, buckets_before, pick, now.picks, thread);
            steps += 3u + 2u * ceil_div((listed - buckets_before) << job.shift, THREADS);
            buckets_before = listed;
        }
        storageBarrier();
        workgroupBarrier();
        if is_near {
            own.gap = atomicLoad(&group_gaps[thread]);
            own.row = atomicLoad(&group_rows[thread]);
        }

        now.group += groups_in_turn;
        if ((now.group * BUCKETS_IN_GROUP) << job.shift) >= job.points {
            let widest = widest_of(own, thread);
            let row = select(widest.y, now.last_pick, widest.y == NONE);
            // With no gap left, this pick is also all later ones.
            let repeats = select(1u, min(THREADS, job.samples - now.picks), widest.x == 0u);
            if thread < repeats {
                indices[job.first_sample + now.picks + thread] = row;
            }
            now = Progress(now.picks + repeats, row, 0u);
        }
    }
    if thread == 0u {
        progress[number] = now;
        if now.picks < job.samples && number >= params.later_jobs {
            flag_row(params.fault_slot, 0u);
        }
    }
}
