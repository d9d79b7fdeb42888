// tables.wgsl: the parameters of the ROIAlign kernels, and the layout of the tables that they share.
//
// A line is a row or a column of a ROI's cells: the rows come first. A tap is a map row or column that a line reads,
// with its weight; a cell is the sum over each row tap and column tap of both weights times that pixel.
//
// - `headers` has, for each ROI, its image and then the number of tap pairs of each line. The image is NONE if the
//   ROI is left to pool_large.wgsl, or has a bad batch index.
// - `taps` has the pairs. An odd last tap is paired with itself at weight 0.

struct Params {
    batch: u32,
    channels: u32,
    height: u32,
    width: u32,
    rows: u32,
    columns: u32,
    spatial_scale: u32,
    sampling_ratio: u32,
    aligned: u32,
    pairs_per_cell: u32,
    // The chunk of ROIs: where it starts in the input, its length, and where it starts in the bound output.
    first_roi: u32,
    rois: u32,
    first_output: u32,
    // The planes (image * channels + channel) that the bound part of the features holds.
    first_plane: u32,
    planes: u32,
    channel_stride: u32,
    pixel_stride: u32,
    fault_slot: u32,
    // Counts the large ROIs. It is 0 if the sizes allow none.
    large_slot: u32,
    first_cell: u32,
    first_channel: u32,
}

// Above this many pixels, a cell is too much for one invocation.
const LARGE_CELL = 8192u;

struct TapPair {
    // In elements of the features.
    offsets: vec2<u32>,
    weights: vec2<f32>,
}

fn header_at(roi: u32) -> u32 {
    return roi * (1u + params.rows + params.columns);
}

// The lines' first pairs lie side by side, as neighbouring invocations read them together.
fn pair_at(roi: u32, line: u32, pair: u32) -> u32 {
    return (roi * params.pairs_per_cell + pair) * (params.rows + params.columns) + line;
}
