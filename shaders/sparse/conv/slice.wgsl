// slice.wgsl: takes a workgroup through one slice's share of an offset's outer products, for a tile of the weight's
// gradient, and puts their sum in that slice's copy of the gradient.
//
// A slice takes every `slices`-th batch of rows, lists the links among them in order, and stages some at a time.
// The client supplies TILE and STAGE, the links in a stage, and:
// - `fetch(share, first, count)`, which loads the stage from the `first` of `count` links into private variables;
// - `stage(share)`, which moves those to workgroup memory;
// - `multiply(share)`, which adds the staged products to its sums;
// - `write_sums(share)`, which calls `put` for each.
#import common/workgroup_scan, sparse/common/pass, sparse/common/table

const BATCH = 768u;

var<storage, read_write> sums: array<f32>;

// Where each link's rows start in the features and in the output's gradient.
var<workgroup> links: array<vec2<u32>, BATCH>;
var<workgroup> shared_word: u32;

struct Share {
    thread: u32,
    line: u32,
    slice: u32,
    // The tile's first input channel (x) and output channel (y).
    corner: vec2<u32>,
}

fn put(share: Share, within: vec2<u32>, sum: f32) {
    let channels = share.corner + within;
    if channels.x < params.in_channels && channels.y < params.out_channels {
        let row = (share.slice * params.out_channels + channels.y) * params.offsets + offset_of(share.line);
        var total = sum;
        if params.is_first == 0u {
            total += sums[row * params.in_channels + channels.x];
        }
        sums[row * params.in_channels + channels.x] = total;
    }
}

fn list_link(place: u32, source: u32, row: u32) {
    if source != NONE {
        links[place] = vec2(start_of(source), (row - params.row_base) * params.out_channels);
    }
}

// Returns their number.
fn list_links(share: Share, first_row: u32, end: u32) -> u32 {
    let rows = first_row + share.thread + vec3(0u, THREADS, 2u * THREADS);
    let read = min(rows, vec3(end - 1u));
    let found = vec3(source_of(share.line, read.x), source_of(share.line, read.y), source_of(share.line, read.z));
    let sources = select(vec3(NONE), found, rows == read);
    let counts = vec3<u32>(sources != vec3(NONE));
    let scanned = workgroup_scan(share.thread, counts.x + counts.y + counts.z);
    list_link(scanned.before, sources.x, rows.x);
    list_link(scanned.before + counts.x, sources.y, rows.y);
    list_link(scanned.before + counts.x + counts.y, sources.z, rows.z);
    if share.thread == 0u {
        shared_word = scanned.total;
    }
    return workgroupUniformLoad(&shared_word);
}

// The middle line has a link for every row of a submanifold kernel, so its long slices start first.
fn share_of(index: u32, thread: u32) -> Share {
    let tiles = vec2(ceil_div(params.in_channels, TILE), ceil_div(params.out_channels, TILE));
    let corner = vec2(index, index / tiles.x) % tiles * TILE;
    let number = index / (tiles.x * tiles.y);
    let others = params.end_line - params.first_line - 1u;
    let middle = others / 2u;
    var share = Share(thread, params.first_line + middle, number, corner);
    if number >= params.slices && others != 0u {
        let other = (number - params.slices) % others;
        share.line = params.first_line + other + u32(other >= middle);
        share.slice = (number - params.slices) / others;
    }
    return share;
}

fn run_slice(index: u32, thread: u32) {
    // WGSL takes no part of a `Share` to be uniform.
    let slice = share_of(index, 0u).slice;
    if slice >= params.slices {
        return;
    }
    let share = share_of(index, thread);
    if thread == 0u {
        shared_word = end_of_live_rows();
    }
    let end = workgroupUniformLoad(&shared_word);
    for (var batch = params.first_row + slice * BATCH; batch < end; batch += params.slices * BATCH) {
        let count = list_links(share, batch, end);
        fetch(share, 0u, count);
        for (var first = 0u; first < count; first += STAGE) {
            stage(share);
            workgroupBarrier();
            fetch(share, first + STAGE, count);
            multiply(share);
            workgroupBarrier();
        }
    }
    write_sums(share);
}
