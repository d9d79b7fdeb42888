// gather.wgsl: an invocation sums one quad of one cell's gradient, from the samples whose key is that cell, or the
// one to its left, above it, or both. The client supplies `load_row(sample, quad)`.
//
// It always takes the largest block that fits, so it takes fewer than 2 * WAYS steps for each tier and key.
#import deformable/spread/blocks, deformable/table, element/*/store, primitives/groups/members

var<storage, read> shares: array<f32>;
var<storage, read> block_sums: array<vec4<f32>>;

fn sum_of(key: u32, corner: u32, quad: u32) -> vec4<f32> {
    let members = members_of(key, 1u);
    var sum = vec4(0.0);
    var entry = members.x;
    while entry < members.y {
        let tier = firstTrailingBit(entry | (1u << firstLeadingBit(members.y - entry))) / TIER_BITS;
        if tier == 0u {
            let sample = sorted[entry].y;
            sum += shared_out(load_row(sample, quad), shares[4u * sample + corner]);
        } else {
            sum += block_sums[block_sum_at(tier, entry, corner, quad)];
        }
        entry += 1u << (tier * TIER_BITS);
    }
    return sum;
}

fn level_of(cell: u32) -> Level {
    var index = 0u;
    for (var later = 1u; later < params.maps.levels; later++) {
        index += u32(level_at(later).first_cell <= cell);
    }
    return level_at(index);
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let item = paced_item(at);
    let keys = params.maps.images * params.maps.heads * params.maps.cells;
    if item / params.maps.quads >= keys {
        return;
    }
    // Backward, as coarse levels have the most samples to a cell, and should start early.
    let key = keys - 1u - item / params.maps.quads;
    let quad = params.maps.first_quad + item % params.maps.quads;
    let cell = key % params.maps.cells;
    let level = level_of(cell);
    let place = vec2((cell - level.first_cell) % level.size.x, (cell - level.first_cell) / level.size.x);
    var sum = vec4(0.0);
    for (var corner = 0u; corner < 4u; corner++) {
        let back = vec2(corner % 2u, corner / 2u);
        if all(back <= place) {
            sum += sum_of(key - back.y * level.size.x - back.x, corner, quad);
        }
    }
    let map = key / params.maps.cells;
    let channels = channels_of(map % params.maps.heads * params.maps.head_quads + quad);
    let first = params.first_output + dot(vec3(map / params.maps.heads, cell, channels.x), params.steps);
    for (var channel = 0u; channel < min(channels.y, 4u); channel++) {
        store(first + channel * params.steps.z, sum.x);
        sum = sum.yzww;
    }
}
