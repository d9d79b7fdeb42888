// tiles.wgsl: how the backward kernels find the ROIs that touch a tile of pixels.
//
// A band is an image, a row of tiles or a column of tiles, in that order. `bands` has a bit for each band and each ROI
// of the chunk; a tile's ROIs are those in all three of its bands.

const TILE_HEIGHT = 4u;
const TILE_WIDTH = 8u;

fn tile_counts() -> vec2<u32> {
    return vec2(ceil_div(params.height, TILE_HEIGHT), ceil_div(params.width, TILE_WIDTH));
}

fn band_word_at(band: u32, word: u32) -> u32 {
    return band * ceil_div(params.rois, 32u) + word;
}

// For an upright ROI, `inverse` has a record for each map row and then each map column: the first line of cells that
// reads it plus 2^16 times the number of such lines, and then those lines' weights.
fn record_at(roi: u32, position: u32) -> u32 {
    return (roi * (params.height + params.width) + position) * (1u + max(params.rows, params.columns));
}
