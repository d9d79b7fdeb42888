// blend.wgsl: blends the cells that each pixel's window touches into the output.
//
// A workgroup takes PIXELS pixels of one level, and a tile of SIDE by SIDE offsets: usually the whole window.
// A window shares one pair of fractions, so each of its (SIDE + 1)^2 cells is loaded once:
// 1. An invocation loads one column of one pixel's cells, and blends it vertically into workgroup memory.
// 2. With pixels now the fast index, so that stores coalesce, it blends two neighbouring columns.
//
// The client says where the cells are, with `column_of`, `load_column` and `load`, and where a pixel goes, with
// `image_and_pixel`.
#import element/*/store, primitives/bilinear/taps

const PIXELS = 16u;

override SIDE: u32; // 1, 9
// An odd stride spreads the pixels over the banks.
override PIXEL_STRIDE: u32 = (SIDE * (SIDE + 1u)) | 1u;

// Cells of a plane, from `cell` downwards.
struct Column {
    centre: vec2<f32>,
    // Cells before the plane wrap around to huge numbers.
    cell: vec2<u32>,
    plane_size: vec2<u32>,
    // What `load` takes for the first cell, and the step to the next.
    top: u32,
    stride: u32,
}

// A column of the largest tile.
struct Cells {
    rows: mat3x3<f32>,
    last: f32,
}

var<workgroup> columns: array<f32, PIXELS * PIXEL_STRIDE>;
var<workgroup> x_fractions: array<f32, PIXELS>;

// No load is in a branch, so that all are in flight at once. For that, `binding` must be a constant.
fn cell_in(binding: u32, source: Column, row: u32) -> f32 {
    let rows = select(0u, source.plane_size.y, source.cell.x < source.plane_size.x);
    let is_wanted = (row <= SIDE) & (source.cell.y + row < rows);
    return select(0.0, load(binding, select(0u, source.top + row * source.stride, is_wanted)), is_wanted);
}

fn three_cells_in(binding: u32, source: Column, row: u32) -> vec3<f32> {
    return vec3(cell_in(binding, source, row), cell_in(binding, source, row + 1u), cell_in(binding, source, row + 2u));
}

// Rows are written out. With wgpu's checks on, a loop over them is not unrolled, and its loads do not overlap.
fn cells_in(binding: u32, source: Column) -> Cells {
    let rows = mat3x3(three_cells_in(binding, source, 0u), three_cells_in(binding, source, 3u), three_cells_in(binding, source, 6u));
    return Cells(rows, cell_in(binding, source, 9u));
}

// `top` is the column's first place in `columns`.
fn blend_three(top: u32, row: u32, cells: vec3<f32>, below: f32, weights: vec2<f32>) {
    let blended = cells * weights.x + vec3(cells.yz, below) * weights.y;
    if row < SIDE { columns[top + row * (SIDE + 1u)] = blended.x; }
    if row + 1u < SIDE { columns[top + (row + 1u) * (SIDE + 1u)] = blended.y; }
    if row + 2u < SIDE { columns[top + (row + 2u) * (SIDE + 1u)] = blended.z; }
}

fn blend_column(level: u32, pixel: u32, corner: vec2<u32>, seat: u32, column: u32) {
    let source = column_of(level, pixel, corner + vec2(column, 0u));
    let weights = weights_around(source.centre.y);
    let cells = load_column(level, source);
    let top = seat * PIXEL_STRIDE + column;
    blend_three(top, 0u, cells.rows[0], cells.rows[1].x, weights);
    blend_three(top, 3u, cells.rows[1], cells.rows[2].x, weights);
    blend_three(top, 6u, cells.rows[2], cells.last, weights);
    if column == 0u {
        x_fractions[seat] = weights_around(source.centre.x)[1];
    }
}

fn store_column(level: u32, pixel: u32, corner: vec2<u32>, seat: u32, column: u32) {
    let window = 2u * params.radius + 1u;
    let channel = ((params.first_level + level) * window + corner.x + column) * window + corner.y;
    let place = image_and_pixel(pixel);
    let plane = place.x * params.channels + channel - params.first_output;
    let top = plane * params.image_pixels + place.y;
    let fraction = x_fractions[seat];
    for (var row = 0u; row < SIDE; row++) {
        let left = seat * PIXEL_STRIDE + row * (SIDE + 1u) + column;
        let value = columns[left] * (1.0 - fraction) + columns[left + 1u] * fraction;
        if (corner.y + row < window) & (plane + row < params.outputs) {
            store(top + row * params.image_pixels, value);
        }
    }
}

@compute @workgroup_size(PIXELS * (SIDE + 1u))
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let window = 2u * params.radius + 1u;
    let tiles = ceil_div(window, SIDE);
    let index = index_of(workgroup);
    let level = index % params.levels;
    var block = index / params.levels;
    var corner = vec2(0u);
    if tiles > 1u {
        corner = vec2(block % tiles, block / tiles % tiles) * SIDE;
        block /= tiles * tiles;
    }
    let first = block * PIXELS;

    let loading_seat = thread / (SIDE + 1u);
    if first + loading_seat < params.pixels {
        blend_column(level, first + loading_seat, corner, loading_seat, thread % (SIDE + 1u));
    }
    workgroupBarrier();
    let seat = thread % PIXELS;
    let column = thread / PIXELS;
    if first + seat < params.pixels && column < SIDE && corner.x + column < window {
        store_column(level, first + seat, corner, seat, column);
    }
}
