// buckets.wgsl: a cloud in the order of order.wgsl, cut into quads, those into buckets, and those into at most THREADS
// groups.
#import points/farthest_points/gaps

struct Params {
    jobs: u32,
    buckets: u32,
    first_job: u32,
    // The jobs that a later dispatch goes on with.
    later_jobs: u32,
    is_resumed: u32,
    // After about so many loop iterations a workgroup notes its progress, and the next dispatch goes on from there.
    steps: u32,
    fault_slot: u32,
    min_square_norm: FloatBits,
}

struct Job {
    start: u32,
    points: u32,
    first_sample: u32,
    samples: u32,
    first_quad: u32,
    first_bucket: u32,
    // A bucket has 2^bucket_shift quads, and a group 2^group_shift buckets. Neither is more than THREADS.
    bucket_shift: u32,
    group_shift: u32,
}

// The bounds of some points, their widest gap, and the lowest row that has it. With no candidate, those are 0 and NONE.
// Before the first pick, they are infinity and the lowest finite row.
struct Bucket {
    low: vec3<f32>,
    gap: u32,
    high: vec3<f32>,
    row: u32,
}

// Of a quad of points. One that is no candidate has the gap 0 and the row NONE.
struct Standing {
    gaps: vec4<u32>,
    rows: vec4<u32>,
}

var<storage, read> jobs: array<Job>;
var<storage, read_write> standings: array<Standing>;
var<storage, read_write> buckets: array<Bucket>;

fn no_points() -> Bucket {
    let largest = bitcast<f32>(0x7f7fffffu);
    return Bucket(vec3(largest), 0u, vec3(-largest), NONE);
}

fn joined(a: Bucket, b: Bucket) -> Bucket {
    let row = min(select(NONE, a.row, a.gap >= b.gap), select(NONE, b.row, b.gap >= a.gap));
    return Bucket(min(a.low, b.low), max(a.gap, b.gap), max(a.high, b.high), row);
}

// A bucket of a group, which may be empty.
fn bucket_at(job: Job, index: u32) -> Bucket {
    var bucket = no_points();
    if ((4u * index) << job.bucket_shift) < job.points {
        bucket = buckets[job.first_bucket + index];
    }
    return bucket;
}
