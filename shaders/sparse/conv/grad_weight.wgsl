// grad_weight.wgsl: a client of slice.wgsl that needs no optional feature.
//
// An invocation sums 4 x 4 weights. A small tile leaves invocations over, so they form teams that each cover it, and
// take the links in turn.
#import common/quads, element/*/load, sparse/common/pass, sparse/conv/slice

override TILE: u32; // 16, 32, 64
override TILE_QUADS = TILE / 4u;
override STAGE = THREADS / TILE_QUADS;
override SEATS = TILE_QUADS * TILE_QUADS;
override TEAMS = THREADS / SEATS;

var<storage, read> features: array<Quad>;
var<storage, read> grad_output: array<Quad>;

var<workgroup> staged_features: array<vec4<f32>, THREADS>;
var<workgroup> staged_grads: array<vec4<f32>, THREADS>;

var<private> fetched: mat2x4<f32>;
// A column for each output channel.
var<private> block: mat4x4<f32>;

// Past the last link or channel there are zeros.
fn fetch(share: Share, first: u32, count: u32) {
    let link = first + share.thread / TILE_QUADS;
    let channels = share.corner + share.thread % TILE_QUADS * 4u;
    let starts = links[min(link, BATCH - 1u)] + channels;
    let counts = vec2(params.in_channels, params.out_channels) - channels;
    fetched = mat2x4<f32>();
    if link < count && channels.x < params.in_channels {
        let at = quads_around(starts.x, counts.x);
        fetched[0] = join_quads(features[at.x], features[at.y], starts.x, counts.x);
    }
    if link < count && channels.y < params.out_channels {
        let at = quads_around(starts.y, counts.y);
        fetched[1] = join_quads(grad_output[at.x], grad_output[at.y], starts.y, counts.y);
    }
}

fn stage(share: Share) {
    staged_features[share.thread] = fetched[0];
    staged_grads[share.thread] = fetched[1];
}

// Each four invocations form a square, as neighbours that read the same cell of workgroup memory share one access.
fn seat_of(thread: u32) -> vec2<u32> {
    let square = thread % SEATS / 4u;
    return 2u * vec2(square % (TILE_QUADS / 2u), square / (TILE_QUADS / 2u)) + vec2(thread, thread / 2u) % 2u;
}

fn add_link(cells: vec2<u32>) {
    let inputs = staged_features[cells.x];
    let grads = staged_grads[cells.y];
    block = mat4x4(
        fma(inputs, grads.xxxx, block[0]),
        fma(inputs, grads.yyyy, block[1]),
        fma(inputs, grads.zzzz, block[2]),
        fma(inputs, grads.wwww, block[3]),
    );
}

fn multiply(share: Share) {
    let first = share.thread / SEATS * TILE_QUADS + seat_of(share.thread);
    let apart = TEAMS * TILE_QUADS;
    for (var cell = 0u; cell < THREADS; cell += 4u * apart) {
        add_link(first + cell);
        add_link(first + cell + apart);
        add_link(first + cell + 2u * apart);
        add_link(first + cell + 3u * apart);
    }
}

// Adds up what the teams have staged: their sums for every fourth output channel from `column` on.
fn add_teams(share: Share, column: u32) {
    for (var first = 0u; first < 4u * SEATS; first += THREADS) {
        let cell = first + share.thread;
        var sum = 0.0;
        for (var team = 0u; team < TEAMS; team++) {
            sum += staged_features[team * SEATS + cell / 4u % SEATS][cell % 4u];
        }
        if cell < 4u * SEATS {
            put(share, vec2(cell % TILE, cell / TILE * 4u + column), sum);
        }
    }
}

fn write_sums(share: Share) {
    let seat = seat_of(share.thread);
    for (var column = 0u; column < 4u; column++) {
        staged_features[share.thread / SEATS * SEATS + seat.y * TILE_QUADS + seat.x] = block[0];
        // Moving the sums up keeps their indices constant, and so keeps them in registers.
        block = mat4x4(block[1], block[2], block[3], block[3]);
        workgroupBarrier();
        add_teams(share, column);
        workgroupBarrier();
    }
}

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    run_slice(index_of(workgroup), thread);
}
