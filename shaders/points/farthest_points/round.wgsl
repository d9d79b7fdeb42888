// round.wgsl: what the two halves of a round of picks share.
#import points/farthest_points/buckets

// A set of a round's picks is a bit for each.
const MOST_PICKS = 32u;

struct Progress {
    picks: u32,
    last_pick: u32,
    // The picks that all groups have met, and the first group that has not met the others.
    applied: u32,
    group: u32,
    // How many groups offer contenders in the next round.
    leaders: u32,
}

// A count of loop iterations. It is passed around, as WGSL takes no private variable to be uniform.
alias Steps = ptr<function, u32>;

var<storage, read> placed: array<Four>;

var<workgroup> picked: array<vec3<f32>, MOST_PICKS>;
// The buckets whose points are to be looked at.
var<workgroup> listed: array<u32, THREADS>;

// One of the quads of the first `count` listed buckets, or NONE.
fn listed_quad(job: Job, item: u32, count: u32) -> u32 {
    let slot = item >> job.bucket_shift;
    let quad = (listed[min(slot, count - 1u)] << job.bucket_shift) + (item & ((1u << job.bucket_shift) - 1u));
    return select(NONE, job.first_quad + quad, slot < count && 4u * quad < job.points);
}
