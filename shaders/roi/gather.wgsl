// gather.wgsl: the backward pass. Each pixel adds up its share of every cell, in the order of the ROIs and their cells,
// so there are no atomics and every run gives the same bits.
//
// A workgroup takes a tile of pixels and 4 * LANES channels; an invocation, one pixel and four channels. The kind of ROI
// supplies `share_of(roi, y, x, quad)`. A job of several passes keeps its running sums in f32.

const TILE_PIXELS = TILE_HEIGHT * TILE_WIDTH;
const LANES = THREADS / TILE_PIXELS;

@group(0) @binding(2) var<storage, read> bands: array<u32>;
@group(0) @binding(3) var<storage, read> gradients: array<Quad>;
// This holds the planes from `first_plane` on, and `output` has `first_output` more before them.
@group(0) @binding(4) var<storage, read_write> running_sums: array<f32>;
@group(0) @binding(5) var<storage, read_write> output: array<OutputWord>;

var<workgroup> tile_rois: array<u32, THREADS>;
var<workgroup> has_rois: atomic<u32>;
var<workgroup> tile: array<f32, 4u * LANES * (TILE_PIXELS + 1u)>;

fn gradient_of(roi: u32, cell: u32, quad: u32) -> vec4<f32> {
    return widen_quad(gradients[cell_quad_at(roi, cell, quad)]);
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) workgroups: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let tiles = tile_counts();
    let slices = ceil_div(params.channels, 4u * LANES);
    let index = workgroup_index(workgroup, workgroups);
    let tile_index = vec2(index / tiles.y % tiles.x, index % tiles.y);
    let slice = index / (tiles.x * tiles.y) + params.first_plane % params.channels / (4u * LANES);
    let image = params.first_plane / params.channels + slice / slices;
    let first_channel = slice % slices * 4u * LANES;
    if image >= params.batch {
        return;
    }

    let words = ceil_div(params.rois, 32u);
    if thread == 0u {
        atomicStore(&has_rois, 0u);
    }
    workgroupBarrier();
    if thread < words {
        let bits = bands[band_word_at(image, thread)] & bands[band_word_at(params.batch + tile_index.x, thread)]
            & bands[band_word_at(params.batch + tiles.x + tile_index.y, thread)];
        tile_rois[thread] = bits;
        if bits != 0u {
            atomicStore(&has_rois, 1u);
        }
    }
    let is_touched = workgroupUniformLoad(&has_rois) != 0u;
    if !is_touched && params.continues != 0u && params.is_continued != 0u {
        return;
    }

    let corner = tile_index * vec2(TILE_HEIGHT, TILE_WIDTH);
    let size = vec2(params.height, params.width);
    let seat = thread / LANES;
    let pixel = corner + vec2(seat / TILE_WIDTH, seat % TILE_WIDTH);
    let quad = first_channel / 4u + thread % LANES;
    var sum = vec4(0.0);
    if is_touched && all(pixel < size) && 4u * quad < params.channels {
        for (var word = 0u; word < words; word++) {
            for (var bits = tile_rois[word]; bits != 0u; bits &= bits - 1u) {
                sum += share_of(32u * word + firstTrailingBit(bits), pixel.x, pixel.y, quad);
            }
        }
    }
    for (var lane = 0u; lane < 4u; lane++) {
        tile[(thread % LANES * 4u + lane) * (TILE_PIXELS + 1u) + seat] = sum[lane];
    }
    workgroupBarrier();

    // Now pixels are the fast index, so that stores coalesce.
    let out_seat = thread % TILE_PIXELS;
    let out_pixel = corner + vec2(out_seat / TILE_WIDTH, out_seat % TILE_WIDTH);
    for (var round = 0u; round < 4u; round++) {
        let channel = round * LANES + thread / TILE_PIXELS;
        if all(out_pixel < size) && is_bound(image, first_channel + channel) {
            let plane = image * params.channels + first_channel + channel - params.first_plane;
            let at = (plane * params.height + out_pixel.x) * params.width + out_pixel.y;
            var value = tile[channel * (TILE_PIXELS + 1u) + out_seat];
            if params.continues != 0u {
                value += running_sums[at];
            }
            if params.is_continued != 0u {
                running_sums[at] = value;
            } else {
                store(params.first_output * params.height * params.width + at, value);
            }
        }
    }
}
