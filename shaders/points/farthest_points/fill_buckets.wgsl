// fill_buckets.wgsl: an invocation copies one bucket's points to their places, and gives them their first gaps.
#import points/farthest_points/buckets

var<storage, read_write> placed: array<u32>;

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
    let first = job.start + ((index - job.first_bucket) << job.shift);
    var bucket = no_points();
    for (var place = first; place < min(first + (1u << job.shift), job.start + job.points); place++) {
        let row = order[place].y;
        let bits = bits_at(row);
        order[place].x = first_gap(bits);
        placed[3u * place] = bits.x;
        placed[3u * place + 1u] = bits.y;
        placed[3u * place + 2u] = bits.z;
        if are_finite(bits) {
            bucket = joined(bucket, Bucket(bitcast<vec3<f32>>(bits), INFINITY, bitcast<vec3<f32>>(bits), row));
        }
    }
    buckets[index] = bucket;
}
