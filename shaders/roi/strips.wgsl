// strips.wgsl: the tiles of upright ROIs, and the layout of `inverse`, which says what each pixel gave to each line.
//
// A strip is four map rows or four map columns; the strips of rows come first. A ROI has a record for each, of
// vectors with a word for each of the four. The first vector holds the first line of cells that reads the row (or any
// column of the strip), plus 2^16 times the line after the last. Then comes a vector of weights for each line.
// Only the records in the ROI's bands are filled.
#import roi/tables

const TILE_HEIGHT = 2u;
const TILE_WIDTH = 8u;
const STRIP = 4u;
const LANES = 32u;

fn strip_counts() -> vec2<u32> {
    return vec2(ceil_div(params.height, STRIP), ceil_div(params.width, STRIP));
}

fn record_at(roi: u32, strip: u32) -> u32 {
    return (roi * (strip_counts().x + strip_counts().y) + strip) * (1u + max(params.rows, params.columns));
}
