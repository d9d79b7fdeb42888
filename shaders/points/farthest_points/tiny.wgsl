// tiny.wgsl: an invocation makes all picks of a cloud that is too small for a workgroup.
#import points/clouds, points/farthest_points/gaps

struct Params {
    clouds: u32,
    first_workgroup: u32,
    min_square_norm: FloatBits,
}

const TINY_CLOUD = 64u;
const TINY_SAMPLES = 64u;

// NONE for a point that is no candidate.
var<storage, read_write> gaps: array<u32>;
var<storage, read_write> indices: array<u32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let cloud = params.first_workgroup * THREADS + global_index(at);
    if cloud >= params.clouds {
        return;
    }
    let rows = vec2(start_of(cloud, ITEMS), start_of(cloud + 1u, ITEMS));
    let samples = vec2(start_of(cloud, QUERIES), start_of(cloud + 1u, QUERIES));
    if rows.y - rows.x > TINY_CLOUD || samples.y - samples.x > TINY_SAMPLES {
        return;
    }
    try_rounding(start_of(0u, ITEMS));
    var pick = NONE;
    for (var row = rows.x; row < rows.y; row++) {
        gaps[row] = select(NONE, INFINITY, is_candidate(bits_at(row)));
        pick = min(pick, select(NONE, row, are_finite(bits_at(row))));
    }
    for (var sample = samples.x; sample < samples.y; sample++) {
        indices[sample] = pick;
        if pick != NONE {
            let picked = point_at(pick);
            // Gaps count from 1 here, so that NONE becomes 0.
            var widest = 0u;
            for (var row = rows.x; row < rows.y; row++) {
                var gap = gaps[row];
                if gap != NONE {
                    gap = lowered(gap, point_at(row), picked);
                    gaps[row] = gap;
                }
                if gap + 1u > widest {
                    widest = gap + 1u;
                    pick = row;
                }
            }
        }
    }
}
