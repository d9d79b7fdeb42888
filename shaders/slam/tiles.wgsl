// tiles.wgsl: for kernels whose workgroup takes a run of one map's pixels. `Params` has `pixels`, which is not 0.

const TILE = 1024u;

struct Tile {
    // Which of the dispatch's maps.
    job: u32,
    first_pixel: u32,
}

fn tile_of(workgroup: Workgroup) -> Tile {
    let tiles = ceil_div(params.pixels, TILE);
    return Tile(index_of(workgroup) / tiles, index_of(workgroup) % tiles * TILE);
}
