// pool_pixels.wgsl: pools channels-last features whose channels are a multiple of four.
//
// A workgroup takes 4 * LANES channels of TILE_CELLS cells of one ROI. A team of LANES invocations reduces one cell at
// a time, reading each pixel's channels in one run. Results pass through workgroup memory, so that stores coalesce too.

const LANES = 16u;
const TEAMS = THREADS / LANES;
const SKIPS_PADDING = false;

override TILE_CELLS: u32;
// An odd stride spreads the channels over the banks.
override TILE_STRIDE: u32 = TILE_CELLS | 1u;

@group(0) @binding(5) var<storage, read> features: array<Quad>;

var<workgroup> tile: array<f32, 4u * LANES * TILE_STRIDE>;

fn load_quad(planes: vec4<u32>, offset: u32) -> vec4<f32> {
    return widen_quad(features[(planes.x + offset) / 4u]);
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) workgroups: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let cells = params.rows * params.columns;
    let tiles = ceil_div(cells, TILE_CELLS);
    let slices = ceil_div(params.channels, 4u * LANES);
    let index = workgroup_index(workgroup, workgroups);
    let roi = index / (tiles * slices);
    let first_channel = index / tiles % slices * 4u * LANES;
    let first_cell = index % tiles * TILE_CELLS;
    if roi >= params.rois {
        return;
    }
    let image = headers[header_at(roi)];
    if !is_bound(image, first_channel) {
        return;
    }

    let lane = thread % LANES;
    let tile_cells = min(TILE_CELLS, cells - first_cell);
    if first_channel + 4u * lane < params.channels {
        let planes = vec4(plane_at(image, first_channel + 4u * lane));
        for (var cell = thread / LANES; cell < tile_cells; cell += TEAMS) {
            let values = value_of(reduce(roi, first_cell + cell, planes, vec2(0u), vec2(1u)));
            let at = 4u * lane * TILE_STRIDE + cell;
            tile[at] = values.x;
            tile[at + TILE_STRIDE] = values.y;
            tile[at + 2u * TILE_STRIDE] = values.z;
            tile[at + 3u * TILE_STRIDE] = values.w;
        }
    }
    workgroupBarrier();

    let items = min(4u * LANES, params.channels - first_channel) * TILE_CELLS;
    let corner = output_at(roi, first_channel, first_cell);
    for (var item = thread; item < items; item += THREADS) {
        let channel = item / TILE_CELLS;
        let cell = item % TILE_CELLS;
        if cell < tile_cells {
            store(corner + channel * cells + cell, tile[channel * TILE_STRIDE + cell]);
        }
    }
}
