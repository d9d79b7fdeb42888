// ranks.wgsl: an output site's row is the number of set bits before its own in the bitmap.

@group(0) @binding(4) var<storage, read> bitmap: array<vec4<u32>>;
@group(0) @binding(5) var<storage, read> ranks: array<u32>;

fn rank_of(cell: u32) -> u32 {
    let words = vec4(0u, 1u, 2u, 3u);
    let word = vec4(cell / 32u % 4u);
    let partial = select(vec4(0u), vec4((1u << (cell % 32u)) - 1u), words == word);
    let before = bitmap[cell / 128u] & select(partial, vec4(NONE), words < word);
    return ranks[cell / 128u] + dot(countOneBits(before), vec4(1u));
}
