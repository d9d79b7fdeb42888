// pool_pixels.wgsl: pools channels-last features whose channels are a multiple of four.
//
// A workgroup takes SLICE channels of TILE_CELLS cells of one ROI. A team of LANES invocations reduces two cells in turn,
// reading each pixel's channels in one run. Results pass through workgroup memory, so that stores coalesce too. All ROIs
// are done for those channels before the next ones, so they stay in cache.
#import element/*/load, element/*/store, roi/pool, roi/tables

const GROUP = 224u;
const LANES = 8u;
const SLICE = 4u * LANES;

override TILE_CELLS: u32; // 1, 49
override TEAMS: u32 = (TILE_CELLS + 1u) / 2u;
// An odd stride spreads the channels over the banks.
override TILE_STRIDE: u32 = TILE_CELLS | 1u;

var<storage, read> features: array<Quad>;

var<workgroup> tile: array<f32, SLICE * TILE_STRIDE>;

fn load_quad(planes: vec4<u32>, offset: u32) -> vec4<f32> {
    return widen_quad(features[(planes.x + offset) / 4u]);
}

@compute @workgroup_size(GROUP)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let cells = ROWS * COLUMNS;
    let tiles = ceil_div(cells, TILE_CELLS);
    let index = params.first_workgroup + index_of(workgroup);
    let roi = index / tiles % params.rois;
    let first_channel = index / tiles / params.rois * SLICE;
    let first_cell = index % tiles * TILE_CELLS;
    let image = headers[header_at(roi)];
    if !is_bound(image, first_channel) {
        return;
    }

    let lane = thread % LANES;
    let tile_cells = min(TILE_CELLS, cells - first_cell);
    if thread < TEAMS * LANES && first_channel + 4u * lane < params.channels {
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

    let items = min(SLICE, params.channels - first_channel) * TILE_CELLS;
    let corner = output_at(roi, first_channel, first_cell);
    for (var round = 0u; round < (SLICE * TILE_CELLS + GROUP - 1u) / GROUP; round++) {
        let item = round * GROUP + thread;
        let channel = item / TILE_CELLS;
        let cell = item % TILE_CELLS;
        if item < items && (tiles == 1u || cell < tile_cells) {
            store(corner + item + channel * (cells - TILE_CELLS), tile[item + channel * (TILE_STRIDE - TILE_CELLS)]);
        }
    }
}
