// stored.wgsl: reads the points that voxels store.

@group(0) @binding(2) var<storage, read> sorted: array<vec2<u32>>;
@group(0) @binding(3) var<storage, read> starts: array<u32>;
@group(0) @binding(4) var<storage, read> counts: array<u32>;
@group(0) @binding(5) var<storage, read> points: array<u32>;

fn stored_bits(voxel: u32, place: u32, column: u32) -> u32 {
    return points[sorted[starts[voxel] + place].y * params.columns + column];
}
