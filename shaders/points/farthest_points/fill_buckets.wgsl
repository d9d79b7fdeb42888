// fill_buckets.wgsl: an invocation copies one bucket's points to their places, and gives them their first gaps.
#import points/farthest_points/buckets

var<storage, read> order: array<vec2<u32>>;
var<storage, read_write> placed: array<Four>;

fn job_of(bucket: u32) -> Job {
    var low = 0u;
    for (var step = 1u << firstLeadingBit(params.jobs); step > 0u; step /= 2u) {
        if low + step < params.jobs && jobs[low + step].first_bucket <= bucket {
            low += step;
        }
    }
    return jobs[low];
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = global_index(at);
    if index >= params.buckets {
        return;
    }
    let job = job_of(index);
    try_rounding(job.start >> 31u);
    let first = (index - job.first_bucket) << job.bucket_shift;
    var bucket = no_points();
    for (var quad = first; quad < min(first + (1u << job.bucket_shift), ceil_div(job.points, 4u)); quad++) {
        var four: Four;
        var rows: vec4<u32>;
        for (var place = 4u * quad; place < 4u * quad + 4u; place++) {
            let row = order[job.start + min(place, job.points - 1u)].y;
            let bits = select(vec3(NAN), bits_at(row), place < job.points);
            let point = bitcast<vec3<f32>>(select(vec3(0u), bits, are_finite(bits)));
            four = Four(vec4(four.x.yzw, point.x), vec4(four.y.yzw, point.y), vec4(four.z.yzw, point.z));
            rows = vec4(rows.yzw, select(NONE, row, is_candidate(bits)));
            if are_finite(bits) {
                bucket = joined(bucket, Bucket(point, INFINITY, point, row));
            }
        }
        placed[job.first_quad + quad] = four;
        standings[job.first_quad + quad] = Standing(select(vec4(INFINITY), vec4(0u), rows == vec4(NONE)), rows);
    }
    buckets[index] = bucket;
}
