// pool_pixels.wgsl: pools channels-last features whose channels are a multiple of four.
//
// A workgroup takes SLICE channels of TILE_CELLS cells of one ROI. A team of LANES invocations reduces two cells in turn,
// reading each pixel's channels in one run. All ROIs are done for those channels before the next ones, so they stay in
// cache. The results go to `keep(corner, lane, cell, result)`, and then all invocations call `flush(corner, thread)`.
#import element/*/load, roi/pool, roi/tables

const GROUP = 224u;
const LANES = 8u;
const SLICE = 4u * LANES;

override TILE_CELLS: u32; // 1, 49
override TEAMS: u32 = (TILE_CELLS + 1u) / 2u;

var<storage, read> features: array<Quad>;

// The start of a workgroup's share.
struct Corner {
    roi: u32,
    channel: u32,
    cell: u32,
}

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

    let corner = Corner(roi, first_channel, first_cell);
    let lane = thread % LANES;
    let tile_cells = min(TILE_CELLS, cells - first_cell);
    if thread < TEAMS * LANES && first_channel + 4u * lane < params.channels {
        let planes = vec4(plane_at(image, first_channel + 4u * lane));
        for (var cell = thread / LANES; cell < tile_cells; cell += TEAMS) {
            keep(corner, lane, cell, reduce(roi, first_cell + cell, planes, vec2(0u), vec2(1u)));
        }
    }
    flush(corner, thread);
}
