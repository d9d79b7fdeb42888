// points.wgsl: the parameters of the voxelizer's own kernels.

struct Params {
    // For x, y and z. The first two are the bits of f32s.
    low: vec4<FloatBits>,
    size: vec4<FloatBits>,
    grid: vec4<u32>,
    points: u32,
    columns: u32,
    max_points: u32,
    // The room for voxels, which is below `max_voxels` only if there are fewer points.
    voxels: u32,
    voxels_slot: u32,
    stops: u32,
    // The batch index, and where the voxels of the earlier frames are counted, without this one's and with them.
    frame: u32,
    earlier_slot: u32,
    total_slot: u32,
    // The bound part of the voxels' points, and the first of this frame's elements that may lie in it.
    first_element: u32,
    elements: u32,
    skipped: u32,
}

fn live_voxels() -> u32 {
    return live_rows(params.voxels, params.voxels_slot);
}

fn first_row() -> u32 {
    return reported(params.earlier_slot);
}
