// mean.wgsl: an invocation averages one column of one voxel's points.

@group(0) @binding(6) var<storage, read_write> means: array<f32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = global_index(at);
    let voxel = index / params.columns;
    if voxel >= live_voxels() {
        return;
    }
    // Loaded once: on llvmpipe's GL, a value that a loop's condition loads can read as 0 after the loop.
    let count = counts[voxel];
    // A voxel's points are close together, so their differences add up with little rounding. They are scaled down so
    // that no sum of finite points overflows.
    const SHRINK = 1.0 / 131072.0;
    let first = bitcast<f32>(stored_bits(voxel, 0u, index % params.columns));
    var sum = 0.0;
    for (var place = 1u; place < count; place++) {
        sum += fma(bitcast<f32>(stored_bits(voxel, place, index % params.columns)), SHRINK, -SHRINK * first);
    }
    let half_shift = sum / f32(count) * (0.5 / SHRINK);
    means[index] = first + half_shift + half_shift;
}
