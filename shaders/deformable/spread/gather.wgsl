// gather.wgsl: an invocation sums one quad of one cell's gradient, from the samples whose key is that cell, or the
// one to its left, above it, or both. The client supplies `load_row(sample, quad)`.
//
// It always takes the largest block that fits, so it takes fewer than 2 * WAYS steps for each tier and key.
#import deformable/spread/blocks, deformable/table, element/*/store, primitives/groups/members

var<storage, read> shares: array<f32>;
var<storage, read> block_sums: array<vec4<f32>>;

// Past `end` it gives zeros.
fn share_before(end: u32, entry: u32, corner: u32, quad: u32) -> vec4<f32> {
    let sample = sorted[min(entry, end - 1u)].y;
    return shared_out(load_row(sample, quad), select(0.0, shares[4u * sample + corner], entry < end));
}

fn sum_of(members: vec2<u32>, corner: u32, quad: u32) -> vec4<f32> {
    var sum = vec4(0.0);
    var entry = members.x;
    while entry < members.y {
        let tier = min(firstTrailingBit(entry | (1u << firstLeadingBit(members.y - entry))) / TIER_BITS, TIERS);
        if tier == 0u {
            // Four loads are in flight at once.
            let end = min(members.y, (entry | (WAYS - 1u)) + 1u);
            sum += (share_before(end, entry, corner, quad) + share_before(end, entry + 1u, corner, quad))
                + (share_before(end, entry + 2u, corner, quad) + share_before(end, entry + 3u, corner, quad));
            entry = min(entry + 4u, end);
        } else {
            sum += block_sums[block_sum_at(tier, entry, corner, quad)];
            entry += 1u << (tier * TIER_BITS);
        }
    }
    return sum;
}

// The samples whose key is `back` cells before this one, in the same level.
fn members_behind(key: u32, place: vec2<u32>, back: vec2<u32>, width: u32) -> vec2<u32> {
    let exists = all(back <= place);
    return members_of(key - select(0u, back.y * width + back.x, exists), u32(exists));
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
    let own = members_of(key, 1u);
    let left = members_behind(key, place, vec2(1u, 0u), level.size.x);
    let upper = members_behind(key, place, vec2(0u, 1u), level.size.x);
    let diagonal = members_behind(key, place, vec2(1u, 1u), level.size.x);
    var firsts = vec4(own.x, left.x, upper.x, diagonal.x);
    var ends = vec4(own.y, left.y, upper.y, diagonal.y);
    var sum = vec4(0.0);
    for (var corner = 0u; corner < 4u; corner++) {
        sum += sum_of(vec2(firsts.x, ends.x), corner, quad);
        firsts = firsts.yzww;
        ends = ends.yzww;
    }
    let map = key / params.maps.cells;
    let channels = channels_of(map % params.maps.heads * params.maps.head_quads + quad);
    let first = params.first_output + dot(vec3(map / params.maps.heads, cell, channels.x), params.steps);
    for (var channel = 0u; channel < min(channels.y, 4u); channel++) {
        store(first + channel * params.steps.z, sum.x);
        sum = sum.yzww;
    }
}
