// put_tile.wgsl: stores the results of pool_pixels.wgsl through workgroup memory, so that stores coalesce too.
#import element/*/store, roi/pool, roi/pool_pixels

// An odd stride spreads the channels over the banks.
override TILE_STRIDE: u32 = TILE_CELLS | 1u;
override TILE_WORDS = SLICE * TILE_STRIDE;

var<workgroup> tile: array<f32, TILE_WORDS>;

fn keep(corner: Corner, lane: u32, cell: u32, result: Partial) {
    let values = value_of(result);
    let at = 4u * lane * TILE_STRIDE + cell;
    tile[at] = values.x;
    tile[at + TILE_STRIDE] = values.y;
    tile[at + 2u * TILE_STRIDE] = values.z;
    tile[at + 3u * TILE_STRIDE] = values.w;
}

fn flush(corner: Corner, thread: u32) {
    workgroupBarrier();
    let cells = ROWS * COLUMNS;
    let items = min(SLICE, params.channels - corner.channel) * TILE_CELLS;
    let first = output_at(corner.roi, corner.channel, corner.cell);
    for (var round = 0u; round < (SLICE * TILE_CELLS + GROUP - 1u) / GROUP; round++) {
        let item = round * GROUP + thread;
        let channel = item / TILE_CELLS;
        if item < items && (cells == TILE_CELLS || corner.cell + item % TILE_CELLS < cells) {
            store(first + item + channel * (cells - TILE_CELLS), tile[item + channel * (TILE_STRIDE - TILE_CELLS)]);
        }
    }
}
