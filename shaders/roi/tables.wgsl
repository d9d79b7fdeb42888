// tables.wgsl: the parameters of the ROI kernels, and the layout of the tables that they share.
//
// `headers` has `header_words` words for each ROI. The first is its image: with LARGE set if its cells are left to
// pool_large.wgsl, and NONE if the ROI is absent, at fault, or on none of these levels of a pyramid. The last is
// its level among them.
//
// An upright ROI is separable. A line is a row or a column of its cells, the rows coming first, and reads pairs of map
// rows or columns with weights; a cell combines each pair of its row with each pair of its column. `taps` has the pairs,
// and the header goes on with each line's number of pairs and the span of pixels that they read.
// For a rotated ROI the header goes on with its frame: see frame.wgsl.
#import primitives/bilinear/taps

struct Params {
    // Up to four levels. The areas are `ordered` keys; below `least_area` a ROI gives zeros.
    scales: vec4<FloatBits>,
    heights: vec4<u32>,
    widths: vec4<u32>,
    last_areas: vec4<u32>,
    first_area: u32,
    least_area: u32,
    // For the kernels that take one level: which of the four it is, and its shape.
    level: u32,
    batch: u32,
    channels: u32,
    height: u32,
    width: u32,
    rows: u32,
    columns: u32,
    sampling_ratio: u32,
    aligned: u32,
    header_words: u32,
    pairs_per_line: u32,
    // The most map rows and columns that a cell reads.
    cell_height: u32,
    cell_width: u32,
    // All the ROIs.
    capacity: u32,
    rows_slot: u32,
    // The chunk: its first ROI, that of the bound part of the ROIs, its length and its channels.
    first_roi: u32,
    first_bound_roi: u32,
    rois: u32,
    first_channel: u32,
    end_channel: u32,
    // The channels, of any ROI, before the chunk's first ROI in the bound output. It wraps if that starts earlier.
    first_output: u32,
    // The planes (image * channels + channel) that the bound part of the features, or of their gradient, holds.
    first_plane: u32,
    planes: u32,
    channel_stride: u32,
    pixel_stride: u32,
    fault_slot: u32,
    // Counts the large ROIs. It is 0 if the sizes allow none.
    large_slot: u32,
    first_workgroup: u32,
    // For pool_stacks.wgsl.
    rounds: u32,
    // For gather.wgsl: the rows of cells in this pass, and whether passes come before and after it.
    first_row: u32,
    end_row: u32,
    continues: u32,
    is_continued: u32,
    // Always 0, but no compiler knows it.
    zero: u32,
}

// The kernels that are short of instructions are compiled for one output size, which spares them divisions.
override ROWS: u32 = 0u; // 1, 7
override COLUMNS: u32 = 0u; // 1, 7

fn cell_rows() -> u32 {
    return select(ROWS, params.rows, ROWS == 0u);
}

fn cell_columns() -> u32 {
    return select(COLUMNS, params.columns, COLUMNS == 0u);
}

// Above this many pixels, a cell is too much for one invocation.
const LARGE_CELL = 6144u;
const LARGE = 0x80000000u;

// In the kernels that take several levels, that of the invocation's ROI.
var<private> level: u32;

fn header_at(roi: u32) -> u32 {
    return roi * params.header_words;
}

fn level_at(roi: u32) -> u32 {
    return header_at(roi + 1u) - 1u;
}

// A line's number of pairs. The next word has the first pixel that it reads, and the last one times 2^16.
fn line_at(roi: u32, line: u32) -> u32 {
    return header_at(roi) + 1u + 2u * line;
}

// The lines' first pairs lie side by side, as neighbouring invocations read them together.
fn pair_at(roi: u32, line: u32, pair: u32) -> u32 {
    return (roi * params.pairs_per_line + pair) * (cell_rows() + cell_columns()) + line;
}

// The elements from one map row (x) and column (y) to the next.
fn pixel_strides() -> vec2<u32> {
    return vec2(params.width, 1u) * params.pixel_stride;
}

// Whether the chunk and the bound part of the maps have this plane.
fn is_bound(image: u32, channel: u32) -> bool {
    return image < LARGE && channel < params.end_channel && image * params.channels + channel - params.first_plane < params.planes;
}

// The element at which a bound plane starts. The image may start in an earlier part; the sum then wraps back.
fn plane_at(image: u32, channel: u32) -> u32 {
    return (image * params.channels - params.first_plane) * params.height * params.width + channel * params.channel_stride;
}

// The cells of a ROI in the chunk's channels, as workgroups along two axes.
fn folded_outputs() -> vec2<u32> {
    let outputs = params.rows * params.columns * (params.end_channel - params.first_channel);
    let folds = ceil_div(outputs, 65535u);
    return vec2(ceil_div(outputs, folds), folds);
}

fn chunk_quads() -> u32 {
    return ceil_div(params.end_channel - params.first_channel, 4u);
}

// In backward, the gradients and winners of a chunk's cells are held four of its channels at a time, channels last.
fn cell_quad_at(roi: u32, cell: u32, quad: u32) -> u32 {
    return (roi * params.rows * params.columns + cell) * chunk_quads() + quad;
}

// Where a cell's largest sample lies, in each of four channels.
struct Winners {
    y: vec4<f32>,
    x: vec4<f32>,
}

// A position that gives no pixel any weight.
const NOWHERE = -2.0;
