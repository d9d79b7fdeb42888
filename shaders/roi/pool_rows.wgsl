// pool_rows.wgsl: the weighted sums of row-major features, on up to four levels of a pyramid at once.
//
// A workgroup takes ROWS_OF_CELLS rows of one ROI's cells, in SLICE channels. First an invocation adds up the map rows that
// one row of cells reads, for four neighbouring pixels in each of four channels; then one adds up those sums for a
// cell. That takes a fraction of the loads of pool_planes.wgsl. It needs maps whose width is a multiple of four and a
// ROI that is not too wide; for the others, an invocation reduces a whole cell.
#import element/*/load, roi/pool, roi/put_output, roi/reduce_sum, roi/tables

const GROUP = 128u;
const SLICE = 32u;
// The padding spreads the four pixels over the banks.
const PITCH = GROUP + 8u;

override IS_PYRAMID: bool;
override ROWS_OF_CELLS: u32; // 1, 7
override TILE_CELLS: u32 = ROWS_OF_CELLS * COLUMNS;
override TEAMS: u32 = GROUP / TILE_CELLS;

var<storage, read> level_0: array<Quad>;
var<storage, read> level_1: array<Quad>;
var<storage, read> level_2: array<Quad>;
var<storage, read> level_3: array<Quad>;

// By channel, then by pixel of the four, then by the invocation that made them.
var<workgroup> row_sums: array<f32, 16u * PITCH>;

fn widen_quads(a: Quad, b: Quad, c: Quad, d: Quad) -> mat4x4<f32> {
    return mat4x4(widen_quad(a), widen_quad(b), widen_quad(c), widen_quad(d));
}

// A column for each of four channels.
fn load_quads(level: u32, at: vec4<u32>) -> mat4x4<f32> {
    if level == 0u {
        return widen_quads(level_0[at.x], level_0[at.y], level_0[at.z], level_0[at.w]);
    } else if level == 1u {
        return widen_quads(level_1[at.x], level_1[at.y], level_1[at.z], level_1[at.w]);
    } else if level == 2u {
        return widen_quads(level_2[at.x], level_2[at.y], level_2[at.z], level_2[at.w]);
    }
    return widen_quads(level_3[at.x], level_3[at.y], level_3[at.z], level_3[at.w]);
}

fn load_element(at: u32) -> f32 {
    if !IS_PYRAMID || level == 0u {
        return widen(level_0[at / 4u][word_of(at % 4u)], at);
    } else if level == 1u {
        return widen(level_1[at / 4u][word_of(at % 4u)], at);
    } else if level == 2u {
        return widen(level_2[at / 4u][word_of(at % 4u)], at);
    }
    return widen(level_3[at / 4u][word_of(at % 4u)], at);
}

fn load_quad(planes: vec4<u32>, offset: u32) -> vec4<f32> {
    let at = planes + offset;
    return vec4(load_element(at.x), load_element(at.y), load_element(at.z), load_element(at.w));
}

// A line's first two pairs stay in registers, and most lines have no more.
struct HeldLine {
    first: u32,
    pairs: u32,
    one: TapPair,
    two: TapPair,
}

fn hold_line(roi: u32, line: u32) -> HeldLine {
    let first = pair_at(roi, line, 0u);
    return HeldLine(first, headers[line_at(roi, line)], tap_pair(first, 0u), tap_pair(first, min(params.pairs_per_line - 1u, 1u)));
}

fn add_rows_of(level: u32, starts: vec4<u32>, y: HeldLine) -> mat4x4<f32> {
    let rows = vec4(y.one.offsets, y.two.offsets) / 4u;
    let upper = load_quads(level, starts + rows.x);
    let second = load_quads(level, starts + rows.y);
    var third = mat4x4<f32>();
    var lower = mat4x4<f32>();
    if y.pairs > 1u {
        third = load_quads(level, starts + rows.z);
    }
    if y.pairs > 1u && rows.w != rows.z {
        lower = load_quads(level, starts + rows.w);
    }
    let weights = select(vec2(0.0), y.two.weights, y.pairs > 1u);
    var sums = y.one.weights.x * upper + y.one.weights.y * second + weights.x * third + weights.y * lower;
    for (var index = 2u; index < y.pairs; index++) {
        let pair = tap_pair(y.first, index);
        sums = sums + pair.weights.x * load_quads(level, starts + pair.offsets.x / 4u)
            + pair.weights.y * load_quads(level, starts + pair.offsets.y / 4u);
    }
    return sums;
}

// With the level chosen once, and not for each load, the loads overlap and their values stay in registers.
fn add_rows(starts: vec4<u32>, y: HeldLine) -> mat4x4<f32> {
    if !IS_PYRAMID || level == 0u {
        return add_rows_of(0u, starts, y);
    } else if level == 1u {
        return add_rows_of(1u, starts, y);
    } else if level == 2u {
        return add_rows_of(2u, starts, y);
    }
    return add_rows_of(3u, starts, y);
}

fn stage(at: u32, pixels: vec4<f32>) {
    row_sums[at] = pixels.x;
    row_sums[at + PITCH] = pixels.y;
    row_sums[at + 2u * PITCH] = pixels.z;
    row_sums[at + 3u * PITCH] = pixels.w;
}

fn staged_channels(origin: u32, x: u32) -> vec4<f32> {
    let at = origin + x % 4u * PITCH + x / 4u;
    return vec4(row_sums[at], row_sums[at + 4u * PITCH], row_sums[at + 8u * PITCH], row_sums[at + 12u * PITCH]);
}

fn add_pair(sum: vec4<f32>, origin: u32, pair: TapPair) -> vec4<f32> {
    return sum + pair.weights.x * staged_channels(origin, pair.offsets.x) + pair.weights.y * staged_channels(origin, pair.offsets.y);
}

fn add_columns(origin: u32, x: HeldLine) -> vec4<f32> {
    var sum = vec4(0.0);
    if x.pairs > 0u {
        sum = add_pair(sum, origin, x.one);
    }
    if x.pairs > 1u {
        sum = add_pair(sum, origin, x.two);
    }
    for (var index = 2u; index < x.pairs; index++) {
        sum = add_pair(sum, origin, tap_pair(x.first, index));
    }
    return sum;
}

// The first and the last four pixels of a row that the ROI reads. If it reads none, the first comes after the last.
fn span_of(roi: u32) -> vec2<u32> {
    var span = vec2(0xffffu, 0u);
    for (var column = 0u; column < COLUMNS; column++) {
        let own = headers[line_at(roi, ROWS + column) + 1u];
        span = vec2(min(span.x, own & 0xffffu), max(span.y, own >> 16u));
    }
    return span / 4u;
}

@compute @workgroup_size(GROUP)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let tiles = ceil_div(ROWS, ROWS_OF_CELLS);
    let index = params.first_workgroup + index_of(workgroup);
    let first_row = index % tiles * ROWS_OF_CELLS;
    let roi = index / tiles % params.rois;
    let first_channel = index / tiles / params.rois * SLICE;
    let image = headers[header_at(roi)];
    let own_level = select(0u, headers[level_at(roi)], IS_PYRAMID);
    let span = span_of(roi);
    let x = hold_line(roi, ROWS + thread % COLUMNS);
    if !is_bound(image, first_channel) {
        return;
    }
    level = own_level;
    let width = params.widths[own_level];
    let pixels = params.heights[own_level] * width;
    let planes = (image * params.channels + first_channel - params.first_plane + vec4(0u, 1u, 2u, 3u)) * pixels;
    let quads = min(SLICE, params.channels - first_channel) / 4u;
    let cell = first_row * COLUMNS + thread % TILE_CELLS;
    let has_cell = thread < TEAMS * TILE_CELLS && cell < ROWS * COLUMNS;
    let team = select(SLICE, thread / TILE_CELLS, has_cell);

    // The invocations that add up the rows of four channels.
    let across = span.y + 1u - span.x;
    let crew = ROWS_OF_CELLS * across;
    if span.x > span.y || crew > GROUP || width % 4u != 0u {
        for (var quad = team; quad < quads; quad += TEAMS) {
            store_quad(roi, first_channel + 4u * quad, cell, reduce(roi, cell, planes + 4u * quad * pixels, vec2(0u), vec2(1u)));
        }
        return;
    }

    let crews = GROUP / crew;
    let own_crew = thread / crew;
    let y = hold_line(roi, min(first_row + thread % crew / across, ROWS - 1u));
    let starts = planes / 4u + own_crew * pixels + span.x + thread % across;
    let origin = thread % TILE_CELLS / COLUMNS * across - span.x;
    for (var first_quad = 0u; first_quad < quads; first_quad += crews) {
        let at_work = min(crews, quads - first_quad);
        var sums = mat4x4<f32>();
        if own_crew < at_work && y.pairs > 0u {
            sums = add_rows(starts + first_quad * pixels, y);
        }
        workgroupBarrier();
        stage(thread, sums[0]);
        stage(thread + 4u * PITCH, sums[1]);
        stage(thread + 8u * PITCH, sums[2]);
        stage(thread + 12u * PITCH, sums[3]);
        workgroupBarrier();
        for (var quad = team; quad < at_work; quad += TEAMS) {
            store_quad(roi, first_channel + 4u * (first_quad + quad), cell, add_columns(origin + quad * crew, x));
        }
    }
}
