// stored.wgsl: reads the points that voxels store.
#import sparse/voxelize/points

var<storage, read> sorted: array<vec2<u32>>;
var<storage, read> starts: array<u32>;
var<storage, read> counts: array<u32>;
var<storage, read> points: array<u32>;

fn stored_bits(voxel: u32, place: u32, column: u32) -> u32 {
    return points[sorted[starts[voxel] + place].y * params.columns + column];
}
