// sum_blocks.wgsl: an invocation sums one quad of one block of a tier. The client supplies `load_row(sample, quad)`.
#import deformable/spread/blocks, primitives/groups/members

var<storage, read> shares: array<vec4<f32>>;
var<storage, read_write> block_sums: array<vec4<f32>>;

fn shares_of(entry: u32, quad: u32) -> mat4x4<f32> {
    let sample = sorted[entry].y;
    let row = load_row(sample, quad);
    let own = shares[sample];
    return mat4x4(shared_out(row, own.x), shared_out(row, own.y), shared_out(row, own.z), shared_out(row, own.w));
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let item = paced_item(at);
    let bits = params.tier * TIER_BITS;
    if item / params.maps.quads >= params.maps.samples >> bits {
        return;
    }
    let first = (item / params.maps.quads) << bits;
    let key = sorted[first].x;
    if key != sorted[first + (1u << bits) - 1u].x || key == params.maps.images * params.maps.heads * params.maps.cells {
        return;
    }
    let quad = params.maps.first_quad + item % params.maps.quads;
    let step = params.maps.quads;
    var sums = mat4x4<f32>();
    if params.tier == 1u {
        // Four loads are in flight at once.
        for (var entry = first; entry < first + WAYS; entry += 4u) {
            sums += (shares_of(entry, quad) + shares_of(entry + 1u, quad))
                + (shares_of(entry + 2u, quad) + shares_of(entry + 3u, quad));
        }
    } else {
        for (var way = 0u; way < WAYS; way++) {
            let lower = block_sum_at(params.tier - 1u, first, 0u, quad) + 4u * way * step;
            sums += mat4x4(block_sums[lower], block_sums[lower + step], block_sums[lower + 2u * step], block_sums[lower + 3u * step]);
        }
    }
    let place = block_sum_at(params.tier, first, 0u, quad);
    block_sums[place] = sums[0];
    block_sums[place + step] = sums[1];
    block_sums[place + 2u * step] = sums[2];
    block_sums[place + 3u * step] = sums[3];
}
