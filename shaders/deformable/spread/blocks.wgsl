// blocks.wgsl: sums of blocks of sorted samples, which keep a crowded cell from being one invocation's long task.
//
// A block of tier t is WAYS^t entries from a multiple of that on. Its sums exist if all its entries have one key.
#import deformable/maps

struct Params {
    maps: MapsParams,
    // The first block of each tier from 1 on.
    tier_starts: vec4<u32>,
    // In elements of the gradient: from one image, cell and channel to the next, and where the first image starts.
    steps: vec3<u32>,
    first_output: u32,
    // The tier to sum.
    tier: u32,
}

const TIERS = 4u;
const TIER_BITS = 5u;
const WAYS = 1u << TIER_BITS;

// Where the sum for one of the four cells is, in the block of a tier that starts at `entry`.
fn block_sum_at(tier: u32, entry: u32, corner: u32, quad: u32) -> u32 {
    let block = params.tier_starts[tier - 1u] + (entry >> (tier * TIER_BITS));
    return (4u * block + corner) * params.maps.quads + quad - params.maps.first_quad;
}

// A choice and not a product with 0, so that a gradient that is not finite stays out of cells that it does not touch.
fn shared_out(row: vec4<f32>, share: f32) -> vec4<f32> {
    return select(vec4(0.0), row * share, (bitcast<u32>(share) << 1u) != 0u);
}
