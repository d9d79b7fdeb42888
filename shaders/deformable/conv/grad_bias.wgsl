// grad_bias.wgsl: a workgroup adds one slice of one channel's gradients to that slice's sum.
#import deformable/conv/grad_output

// [slice, output], as the sums of a weight with one tap and one channel are.
var<storage, read_write> sums: array<vec4<f32>>;

var<workgroup> shares: array<f32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let index = paced(index_of(workgroup));
    if index == NONE {
        return;
    }
    var sum = 0.0;
    let end = params.maps.images * params.pixels;
    for (var at = index / params.out_channels * THREADS + thread; at < end; at += params.slices * THREADS) {
        sum += load_grad(output_at(at / params.pixels, index % params.out_channels, at % params.pixels));
    }
    shares[thread] = sum;
    workgroupBarrier();
    if thread < 16u {
        for (var other = 16u; other < THREADS; other += 16u) {
            sum += shares[other + thread];
        }
        shares[thread] = sum;
    }
    workgroupBarrier();
    if thread == 0u {
        for (var other = 1u; other < 16u; other++) {
            sum += shares[other];
        }
        sums[index] += vec4(sum, 0.0, 0.0, 0.0);
    }
}
