// starts.wgsl: a scan's client. It notes where each voxel starts among the sorted points, and counts the voxels.
//
// After the last voxel that there is room for, it notes the first point that finds no room, or NONE.
#import sparse/voxelize/points

var<storage, read> sorted: array<vec2<u32>>;
var<storage, read_write> starts: array<u32>;

fn scan_item(segment: u32, item: u32) -> u32 {
    return u32(sorted[item].x == sorted[item].y);
}

fn scan_emit(segment: u32, item: u32, value: u32, before: u32, total: u32) {
    if value != 0u && before <= params.voxels {
        starts[before] = select(item, sorted[item].y, before == params.voxels);
    }
    if item == 0u {
        atomicStore(&report[params.voxels_slot], min(total, params.voxels));
        if total <= params.voxels {
            starts[params.voxels] = NONE;
        }
    }
}
