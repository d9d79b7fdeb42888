// gather.wgsl: the backward pass. Each pixel adds up its share of every cell, in the order of the ROIs and their cells,
// so there are no atomics and every run gives the same bits.
//
// A workgroup takes a tile of pixels and 4 * LANES channels; an invocation, four channels of STRIP pixels in a row. The
// kind of ROI supplies those sizes, and `add_shares(roi, y, x, quad)`, which adds to `sums`. A job of several passes
// keeps its running sums in f32.
#import element/*/load, element/*/store, roi/tables, roi/tiles

const TILE_PIXELS = TILE_HEIGHT * TILE_WIDTH;
const GROUP = TILE_PIXELS / STRIP * LANES;
const SLICE = 4u * LANES;
// Of a band, in the longest chunk.
const MAX_WORDS = 128u;

var<storage, read> bands: array<u32>;
var<storage, read> gradients: array<Quad>;
// This holds the planes from `first_plane` on, and `output` has `first_output` more before them.
var<storage, read_write> running_sums: array<f32>;

// The tile's ROIs, and a bit for each word of them that is not zero.
var<workgroup> tile_rois: array<u32, MAX_WORDS>;
var<workgroup> used_words: array<atomic<u32>, MAX_WORDS / 32u>;
// Two of each invocation's four channels.
var<workgroup> tile: array<f32, 2u * LANES * (TILE_PIXELS + 1u)>;
var<private> sums: array<vec4<f32>, STRIP>;

fn find_rois(thread: u32, image: u32, tile_index: vec2<u32>) {
    if thread < MAX_WORDS / 32u {
        atomicStore(&used_words[thread], 0u);
    }
    workgroupBarrier();
    for (var word = thread; word < ceil_div(params.rois, 32u); word += GROUP) {
        let bits = bands[band_word_at(image, word)] & bands[band_word_at(params.batch + tile_index.x, word)]
            & bands[band_word_at(params.batch + tile_counts().x + tile_index.y, word)];
        tile_rois[word] = bits;
        if bits != 0u {
            atomicOr(&used_words[word / 32u], 1u << (word % 32u));
        }
    }
    workgroupBarrier();
}

fn put_sum(at: u32, sum: f32) {
    var value = sum;
    if params.continues != 0u {
        value += running_sums[at];
    }
    if params.is_continued != 0u {
        running_sums[at] = value;
    } else {
        store(params.first_output * params.height * params.width + at, value);
    }
}

// Through workgroup memory pixels become the fast index, so that stores coalesce.
fn put_two_channels(thread: u32, place: u32, corner: vec2<u32>, image: u32, first_channel: u32, is_second: bool) {
    for (var step = 0u; step < STRIP; step++) {
        let two = select(sums[step].xy, sums[step].zw, is_second);
        tile[thread % LANES * (TILE_PIXELS + 1u) + place + step] = two.x;
        tile[(LANES + thread % LANES) * (TILE_PIXELS + 1u) + place + step] = two.y;
    }
    workgroupBarrier();
    let seat = thread % TILE_PIXELS;
    let pixel = corner + vec2(seat / TILE_WIDTH, seat % TILE_WIDTH);
    if pixel.x < params.height && pixel.y < params.width {
        let own = thread / TILE_PIXELS;
        let channel = first_channel + 4u * own + 2u * u32(is_second);
        let pixels = params.height * params.width;
        let at = (image * params.channels + channel - params.first_plane) * pixels + pixel.x * params.width + pixel.y;
        for (var round = 0u; round < 2u * STRIP; round++) {
            let row = round * (GROUP / TILE_PIXELS);
            let further = row % LANES * 4u + row / LANES;
            if is_bound(image, channel + further) {
                put_sum(at + further * pixels, tile[(own + row) * (TILE_PIXELS + 1u) + seat]);
            }
        }
    }
}

@compute @workgroup_size(GROUP)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let tiles = tile_counts();
    let slices = ceil_div(params.end_channel - params.first_channel, SLICE);
    let index = params.first_workgroup + index_of(workgroup);
    let tile_index = vec2(index / tiles.y % tiles.x, index % tiles.y);
    let slice = index / tiles.y / tiles.x;
    let image = slice / slices;
    if image >= params.batch {
        return;
    }
    find_rois(thread, image, tile_index);

    let corner = tile_index * vec2(TILE_HEIGHT, TILE_WIDTH);
    let place = thread / LANES * STRIP;
    let pixel = corner + vec2(place / TILE_WIDTH, place % TILE_WIDTH);
    let quad = slice % slices * LANES + thread % LANES;
    if pixel.x < params.height && pixel.y < params.width && quad < chunk_quads() {
        for (var part = 0u; part < ceil_div(params.rois, 1024u); part++) {
            for (var used = atomicLoad(&used_words[part]); used != 0u; used &= used - 1u) {
                let word = 32u * part + firstTrailingBit(used);
                for (var bits = tile_rois[word]; bits != 0u; bits &= bits - 1u) {
                    add_shares(32u * word + firstTrailingBit(bits), pixel.x, pixel.y, quad);
                }
            }
        }
    }
    let first_channel = params.first_channel + slice % slices * SLICE;
    put_two_channels(thread, place, corner, image, first_channel, false);
    workgroupBarrier();
    put_two_channels(thread, place, corner, image, first_channel, true);
}
