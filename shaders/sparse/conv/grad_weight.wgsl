// grad_weight.wgsl: adds one slice's share of an offset's outer products to that slice's copy of the gradient.
//
// A workgroup owns TILE x TILE weights, and an invocation 4 x 4. A slice takes every `slices`-th batch of THREADS
// rows, lists the links among them in order, and stages STAGE links at a time. A small tile leaves invocations over, so
// they form teams that each cover it, and take the links in turn.
#import common/quads, common/workgroup_scan, element/*/load, sparse/common/pass, sparse/common/table

override TILE: u32; // 16, 32, 64
override TILE_QUADS = TILE / 4u;
override STAGE = THREADS / TILE_QUADS;
override SEATS = TILE_QUADS * TILE_QUADS;
override TEAMS = THREADS / SEATS;

var<storage, read> features: array<Quad>;
var<storage, read> grad_output: array<Quad>;
var<storage, read_write> sums: array<f32>;

// Where each link's rows start in `features` and `grad_output`.
var<workgroup> links: array<vec2<u32>, THREADS>;
var<workgroup> shared_word: u32;
var<workgroup> staged_features: array<vec4<f32>, THREADS>;
var<workgroup> staged_grads: array<vec4<f32>, THREADS>;

// Returns their number.
fn list_links(thread: u32, line: u32, row: u32, end: u32) -> u32 {
    var source = NONE;
    if row < end {
        source = source_of(line, row);
    }
    let scanned = workgroup_scan(thread, u32(source != NONE));
    if source != NONE {
        links[scanned.before] = vec2(start_of(source), (row - params.row_base) * params.out_channels);
    }
    if thread == 0u {
        shared_word = scanned.total;
    }
    return workgroupUniformLoad(&shared_word);
}

// The features and the gradients of a link, each from a channel on. Past the last link or channel there are zeros.
fn fetch(link: u32, count: u32, channels: vec2<u32>) -> mat2x4<f32> {
    var quads = mat2x4<f32>();
    let starts = links[min(link, THREADS - 1u)] + channels;
    let counts = vec2(params.in_channels, params.out_channels) - channels;
    if link < count && channels.x < params.in_channels {
        let at = quads_around(starts.x, counts.x);
        quads[0] = join_quads(features[at.x], features[at.y], starts.x, counts.x);
    }
    if link < count && channels.y < params.out_channels {
        let at = quads_around(starts.y, counts.y);
        quads[1] = join_quads(grad_output[at.x], grad_output[at.y], starts.y, counts.y);
    }
    return quads;
}

// Adds up what the teams have staged: their sums for every fourth output channel from `corner` on.
fn add_teams(thread: u32, corner: vec2<u32>, slice: u32, line: u32) {
    for (var first = 0u; first < 4u * SEATS; first += THREADS) {
        let cell = first + thread;
        var sum = 0.0;
        for (var team = 0u; team < TEAMS; team++) {
            sum += staged_features[team * SEATS + cell / 4u % SEATS][cell % 4u];
        }
        let channels = corner + vec2(cell % TILE, cell / TILE * 4u);
        if cell < 4u * SEATS && channels.x < params.in_channels && channels.y < params.out_channels {
            let row = (slice * params.out_channels + channels.y) * params.offsets + offset_of(line);
            sums[row * params.in_channels + channels.x] += sum;
        }
    }
}

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let tiles = vec2(ceil_div(params.in_channels, TILE), ceil_div(params.out_channels, TILE));
    let lines = params.end_line - params.first_line;
    let index = index_of(workgroup);
    let corner = vec2(index, index / tiles.x) % tiles * TILE;
    let line = params.first_line + index / (tiles.x * tiles.y) % lines;
    let slice = index / (tiles.x * tiles.y * lines);
    if slice >= params.slices {
        return;
    }
    if thread == 0u {
        shared_word = end_of_live_rows();
    }
    let end = workgroupUniformLoad(&shared_word);

    let quad = thread % TILE_QUADS;
    let fetched_link = thread / TILE_QUADS;
    // A column for each output channel.
    var total = mat4x4<f32>();
    for (var batch = params.first_row + slice * THREADS; batch < end; batch += params.slices * THREADS) {
        let count = list_links(thread, line, batch + thread, end);
        var fetched = fetch(fetched_link, count, corner + 4u * quad);
        var sum = mat4x4<f32>();
        for (var first = 0u; first < count; first += STAGE) {
            staged_features[thread] = fetched[0];
            staged_grads[thread] = fetched[1];
            workgroupBarrier();
            fetched = fetch(first + STAGE + fetched_link, count, corner + 4u * quad);
            for (var turn = 0u; turn < STAGE / TEAMS; turn++) {
                let link = turn * TEAMS + thread / SEATS;
                let inputs = staged_features[link * TILE_QUADS + quad];
                let grads = staged_grads[link * TILE_QUADS + thread % SEATS / TILE_QUADS];
                sum += mat4x4(inputs * grads.x, inputs * grads.y, inputs * grads.z, inputs * grads.w);
            }
            workgroupBarrier();
        }
        total += sum;
    }

    for (var column = 0u; column < 4u; column++) {
        staged_features[thread] = total[column];
        workgroupBarrier();
        add_teams(thread, corner + vec2(0u, column), slice, line);
        workgroupBarrier();
    }
}
