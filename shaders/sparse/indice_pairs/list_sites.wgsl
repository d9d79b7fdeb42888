// list_sites.wgsl: writes the output sites. Each row searches the bitmap's `count` quads for its bit, which keeps the
// work even and the stores together.
#import sparse/indice_pairs/put_site, sparse/indice_pairs/sites

var<storage, read> bitmap: array<vec4<u32>>;
var<storage, read> ranks: array<u32>;
var<storage, read_write> out_coords: array<u32>;

fn site_at(cell: u32) -> Site {
    // Axes that the call lacks have no weight, and are not written.
    let batch = cell / params.grid.key_batch_weight;
    let counts = vec4(cell) / max(params.grid.key_weights, vec4(1u));
    return Site(batch, counts - vec4(batch, counts.xyz) * params.out_sizes);
}

// The last quad with no more than `out_row` set bits before it.
fn quad_of(out_row: u32) -> u32 {
    var quad = 0u;
    for (var step = 1u << firstLeadingBit(params.count); step > 0u; step /= 2u) {
        let next = min(quad + step, params.count - 1u);
        quad = select(quad, next, ranks[next] <= out_row);
    }
    return quad;
}

fn cell_of(out_row: u32) -> u32 {
    let quad = quad_of(out_row);
    var rest = out_row - ranks[quad];
    var words = bitmap[quad];
    var cell = 128u * quad;
    for (var word = 0u; word < 3u && rest >= countOneBits(words.x); word++) {
        rest -= countOneBits(words.x);
        words = words.yzww;
        cell += 32u;
    }
    for (var width = 16u; width > 0u; width /= 2u) {
        let below = countOneBits(words.x & ((1u << width) - 1u));
        if rest >= below {
            rest -= below;
            words.x >>= width;
            cell += width;
        }
    }
    return cell;
}

// The room for sites is mostly empty, so one axis of workgroups shares the rows that are taken.
@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let end = live_rows(params.first_out_row + params.out_rows, params.out_rows_slot);
    for (var out_row = params.first_out_row + global_index(at); out_row < end; out_row += at.workgroups.x * THREADS) {
        put_site(site_at(cell_of(out_row)), out_row);
    }
}
