// describe.wgsl: each voxel's cell, and the number of points that it stores.
#import sparse/voxelize/points

var<storage, read> sorted: array<vec2<u32>>;
var<storage, read> starts: array<u32>;
var<storage, read> cells: array<vec4<u32>>;
var<storage, read_write> coords: array<u32>;
var<storage, read_write> site_coords: array<vec4<u32>>;
var<storage, read_write> counts: array<u32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let voxel = global_index(at);
    if voxel >= live_voxels() {
        return;
    }
    let start = starts[voxel];
    let first_point = sorted[start].y;
    let first_unread = select(NONE, starts[params.voxels], params.stops != 0u);
    let most = min(params.max_points, params.points - start);
    var count = 1u;
    for (var step = 1u << firstLeadingBit(most); step > 0u; step /= 2u) {
        let last = sorted[start + min(count + step, most) - 1u];
        count += select(0u, step, count + step <= most && last.x == first_point && last.y < first_unread);
    }
    counts[voxel] = count;

    let cell = cells[first_point];
    site_coords[voxel] = cell;
    coords[3u * voxel] = cell.y;
    coords[3u * voxel + 1u] = cell.z;
    coords[3u * voxel + 2u] = cell.w;
}
