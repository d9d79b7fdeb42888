// tile.wgsl: takes a workgroup through one tile of a convolution's output.
//
// It notes the sources of the tile's rows, then steps through the lines in which any row has one, DEPTH input
// channels at a time. A step's loads are issued before the step ahead of it multiplies, to hide their latency.
//
// A missing source counts as zeros. So that a non-finite weight cannot reach a row through them, the client reads
// a packed copy, at binding 5, in which it is the largest finite number.
//
// The client supplies:
// - `fetch(tile, step)`, which loads a step into private variables;
// - `stage(tile, step)`, which moves those to workgroup memory;
// - `multiply(tile, step)`, which adds the staged products to its sums;
// - `write_sums(tile)`.

// WORKERS is a multiple of TILE_ROWS.
override WORKERS: u32;
override TILE_ROWS: u32;
override TILE_COLUMNS: u32;
override DEPTH: u32;

// The lines whose sources are noted at once: all of a 3x3x3 kernel's.
const GROUP = 27u;
override LINES_PER_TURN = WORKERS / TILE_ROWS;
override NOTE_TURNS = (GROUP + LINES_PER_TURN - 1u) / LINES_PER_TURN;
// Array sizes have names because naga 31 panics on some that are expressions of overrides.
override GROUP_CELLS = GROUP * TILE_ROWS;

// See site_map/order.wgsl.
@group(0) @binding(3) var<storage, read> order: array<vec2<u32>>;
@group(0) @binding(4) var<storage, read> features: array<Quad>;

// Output rows, and NONE past the last.
var<workgroup> tile_rows: array<u32, TILE_ROWS>;
// For each line of the group and row of the tile, the element of `features` at which its source starts, or NONE.
var<workgroup> tile_sources: array<u32, GROUP_CELLS>;
var<workgroup> lines_in_use: atomic<u32>;
var<workgroup> shared_word: u32;

struct Tile {
    thread: u32,
    first_column: u32,
}

struct Step {
    // The line's place in its group.
    place: u32,
    channel: u32,
    // Counts through the offsets and their input channels.
    term: u32,
}

fn step_at(group: u32, lines: u32, channel: u32) -> Step {
    let place = firstTrailingBit(lines);
    return Step(place, channel, offset_of(group + place) * params.in_channels + channel);
}

// Returns a bit for each line of the group in which the tile has a source. `absent` has those in which `row` has none.
fn note_sources(thread: u32, group: u32, row: u32, absent: u32) -> u32 {
    // No load is in a branch, so that all are in flight at once.
    var found: array<u32, GROUP>;
    for (var turn = 0u; turn < NOTE_TURNS; turn++) {
        let place = turn * LINES_PER_TURN + thread / TILE_ROWS;
        let may_link = place < min(GROUP, params.end_line - group) && ((absent >> place) & 1u) == 0u;
        let source = source_of(group + select(0u, place, may_link), select(0u, row, may_link));
        found[turn] = select(NONE, start_of(source), may_link & (source != NONE));
    }
    var lines = 0u;
    for (var turn = 0u; turn < NOTE_TURNS; turn++) {
        let place = turn * LINES_PER_TURN + thread / TILE_ROWS;
        lines |= u32(found[turn] != NONE) << place;
        if place < GROUP {
            tile_sources[place * TILE_ROWS + thread % TILE_ROWS] = found[turn];
        }
    }
    atomicOr(&lines_in_use, lines);
    workgroupBarrier();
    if thread == 0u {
        shared_word = atomicExchange(&lines_in_use, 0u);
    }
    return workgroupUniformLoad(&shared_word);
}

fn run_tile(index: u32, thread: u32) {
    let across = ceil_div(params.out_channels, TILE_COLUMNS);
    let tile = Tile(thread, index % across * TILE_COLUMNS);
    let first = params.first_row + index / across * TILE_ROWS;
    if thread == 0u {
        shared_word = end_of_live_rows();
        atomicStore(&lines_in_use, 0u);
    }
    let end = workgroupUniformLoad(&shared_word);
    if first >= end {
        return;
    }
    let position = first + thread % TILE_ROWS;
    var entry = vec2(NONE);
    if position < end {
        entry = vec2(0u, position);
        if params.is_ordered != 0u {
            entry = order[position];
        }
    }
    if thread < TILE_ROWS {
        tile_rows[thread] = entry.y;
    }

    for (var group = params.first_line; group < params.end_line; group += GROUP) {
        var lines = note_sources(thread, group, entry.y, entry.x);
        if lines == 0u {
            continue;
        }
        var next = step_at(group, lines, 0u);
        fetch(tile, next);
        while lines != 0u {
            let step = next;
            stage(tile, step);
            workgroupBarrier();
            let ends_line = step.channel + DEPTH >= params.in_channels;
            lines &= lines - u32(ends_line);
            if lines != 0u {
                next = step_at(group, lines, select(step.channel + DEPTH, 0u, ends_line));
                fetch(tile, next);
            }
            multiply(tile, step);
            workgroupBarrier();
        }
    }
    write_sums(tile);
}
