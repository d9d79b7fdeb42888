// tiles.wgsl: how the backward kernels find the ROIs that touch a tile of pixels.
//
// A band is an image, a row of tiles or a column of tiles, in that order. `bands` has a bit for each band and each ROI
// of the chunk; a tile's ROIs are those in all three of its bands. The kind of ROI sets the tile's sides.
#import roi/tables

fn tile_counts() -> vec2<u32> {
    return vec2(ceil_div(params.height, TILE_HEIGHT), ceil_div(params.width, TILE_WIDTH));
}

fn band_word_at(band: u32, word: u32) -> u32 {
    return band * ceil_div(params.rois, 32u) + word;
}
