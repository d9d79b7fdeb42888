// list_sites.wgsl: an invocation writes the output sites of one of the bitmap's `count` words.

@group(0) @binding(6) var<storage, read_write> out_coords: array<u32>;

fn site_at(cell: u32) -> Site {
    // Axes that the call lacks have no weight, and are not written.
    let batch = cell / params.key_batch_weight;
    let counts = vec4(cell) / max(params.key_weights, vec4(1u));
    return Site(batch, counts - vec4(batch, counts.xyz) * params.out_sizes);
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let word = global_index(at);
    if word >= params.count {
        return;
    }
    let quad = bitmap[word / 4u];
    let pair = select(quad.xy, quad.zw, word % 4u >= 2u);
    var bits = select(pair.x, pair.y, word % 2u == 1u);
    if bits == 0u {
        return;
    }
    for (var out_row = rank_of(32u * word); bits != 0u; out_row++) {
        put_site(site_at(32u * word + firstTrailingBit(bits)), out_row);
        bits &= bits - 1u;
    }
}
