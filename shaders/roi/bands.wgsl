// bands.wgsl: fills `bands`. An invocation takes one ROI and one band.
//
// The kind of ROI supplies `may_read(roi, is_y, first, last)`, about a range of map rows or columns.
#import roi/tables, roi/tiles

var<storage, read> headers: array<u32>;
var<storage, read_write> bands: array<u32>;

var<workgroup> bits: array<atomic<u32>, THREADS / 32u>;

fn is_in_band(roi: u32, band: u32) -> bool {
    let image = headers[header_at(roi)];
    if image == NONE || band < params.batch {
        return image != NONE && (image & ~LARGE) == band;
    }
    let is_y = band < params.batch + tile_counts().x;
    let side = select(TILE_WIDTH, TILE_HEIGHT, is_y);
    let first = (band - params.batch - select(tile_counts().x, 0u, is_y)) * side;
    return may_read(roi, is_y, first, first + side - 1u);
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let blocks = ceil_div(params.rois, THREADS);
    let index = workgroup_index(at.workgroup, at.workgroups);
    let band = index / blocks;
    let roi = index % blocks * THREADS + at.thread;
    let is_wanted = roi < params.rois && band < params.batch + tile_counts().x + tile_counts().y;
    if at.thread % 32u == 0u {
        atomicStore(&bits[at.thread / 32u], 0u);
    }
    workgroupBarrier();
    if is_wanted && is_in_band(roi, band) {
        atomicOr(&bits[at.thread / 32u], 1u << (roi % 32u));
    }
    workgroupBarrier();
    if is_wanted && roi % 32u == 0u {
        bands[band_word_at(band, roi / 32u)] = atomicLoad(&bits[at.thread / 32u]);
    }
}
