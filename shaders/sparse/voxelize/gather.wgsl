// gather.wgsl: an invocation writes one element of the voxels' points.
#import primitives/groups/members, sparse/voxelize/points

var<storage, read> counts: array<u32>;
var<storage, read> points: array<u32>;
var<storage, read_write> voxels: array<u32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let element = params.skipped + global_index(at);
    let index = first_row() * params.max_points * params.columns + element - params.first_element;
    let voxel = element / params.columns / params.max_points;
    if index >= params.elements || voxel >= live_voxels() {
        return;
    }
    let place = element / params.columns % params.max_points;
    var bits = 0u;
    if place < counts[first_row() + voxel] {
        bits = points[sorted[starts[voxel] + place].y * params.columns + element % params.columns];
    }
    voxels[index] = bits;
}
