// buckets.wgsl: a cloud in the order of order.wgsl, cut into buckets, and those into at most THREADS groups.
#import points/farthest_points/gaps

struct Params {
    jobs: u32,
    buckets: u32,
    first_job: u32,
    // The jobs that a later dispatch goes on with.
    later_jobs: u32,
    is_resumed: u32,
    fault_slot: u32,
    min_square_norm: FloatBits,
}

struct Job {
    start: u32,
    points: u32,
    first_sample: u32,
    samples: u32,
    first_bucket: u32,
    // A bucket has 2^shift points.
    shift: u32,
}

// The bounds of some points, their widest gap, and the lowest row that has it. With no candidate, those are 0 and NONE.
// Before the first pick, they are infinity and the lowest finite row.
struct Bucket {
    low: vec3<f32>,
    gap: u32,
    high: vec3<f32>,
    row: u32,
}

const BUCKETS_IN_GROUP = 64u;

var<storage, read> jobs: array<Job>;
// The gap (x) and the row (y) of the point in each place.
var<storage, read_write> order: array<vec2<u32>>;
var<storage, read_write> buckets: array<Bucket>;

fn no_points() -> Bucket {
    let largest = bitcast<f32>(0x7f7fffffu);
    return Bucket(vec3(largest), 0u, vec3(-largest), NONE);
}

fn joined(a: Bucket, b: Bucket) -> Bucket {
    let row = min(select(NONE, a.row, a.gap >= b.gap), select(NONE, b.row, b.gap >= a.gap));
    return Bucket(min(a.low, b.low), max(a.gap, b.gap), max(a.high, b.high), row);
}
