// mean.wgsl: an invocation averages one column of one voxel's points.
#import sparse/voxelize/points, sparse/voxelize/stored

var<storage, read_write> means: array<f32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = global_index(at);
    let voxel = index / params.columns;
    if voxel >= live_voxels() {
        return;
    }
    // Loaded once: on llvmpipe's GL, a value that a loop's condition loads can read as 0 after the loop.
    let count = counts[voxel];
    // A voxel's points are close together, so their differences add up with little rounding. Where those overflow,
    // the sum of their shares serves.
    let first = bitcast<f32>(stored_bits(voxel, 0u, index % params.columns));
    let share = 1.0 / f32(count);
    var differences = 0.0;
    var shares = share * first;
    for (var place = 1u; place < count; place++) {
        let value = bitcast<f32>(stored_bits(voxel, place, index % params.columns));
        differences += value - first;
        shares += share * value;
    }
    let mean = first + differences / f32(count);
    means[index] = select(shares, mean, is_finite(bitcast<u32>(mean)));
}
