// list_sites.wgsl: an invocation writes the output sites of one of the bitmap's `count` quads.

@group(0) @binding(4) var<storage, read> bitmap: array<vec4<u32>>;
@group(0) @binding(5) var<storage, read> ranks: array<u32>;
@group(0) @binding(6) var<storage, read_write> out_coords: array<u32>;

fn site_at(cell: u32) -> Site {
    // Axes that the call lacks have no weight, and are not written.
    let batch = cell / params.key_batch_weight;
    let counts = vec4(cell) / max(params.key_weights, vec4(1u));
    return Site(batch, counts - vec4(batch, counts.xyz) * params.out_sizes);
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let quad = global_index(at);
    if quad >= params.count || all(bitmap[quad] == vec4(0u)) {
        return;
    }
    let along = vec4<u32>(vec4(1u, 2u, 3u, 4u) == vec4(axes()));
    var words = bitmap[quad];
    var word_start = 128u * quad;
    var out_row = ranks[quad];
    var cell = word_start;
    var site = site_at(cell);
    while any(words != vec4(0u)) {
        if words.x != 0u {
            let next = word_start + firstTrailingBit(words.x);
            // Only a new line of the grid needs divisions.
            site.at += along * (next - cell);
            cell = next;
            if dot(site.at, along) >= dot(params.out_sizes, along) {
                site = site_at(cell);
            }
            put_site(site, out_row);
            out_row++;
            words.x &= words.x - 1u;
        }
        if words.x == 0u {
            words = vec4(words.yzw, 0u);
            word_start += 32u;
        }
    }
}
