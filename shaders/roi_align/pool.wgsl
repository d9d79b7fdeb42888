// pool.wgsl: what the three pooling kernels share. Each binds the features at 5.

@group(0) @binding(2) var<storage, read> headers: array<u32>;
@group(0) @binding(3) var<storage, read> taps: array<TapPair>;
@group(0) @binding(4) var<storage, read_write> output: array<OutputWord>;

// Where a cell's pairs of row taps (x) and column taps (y) start, and how many there are.
struct CellTaps {
    first: vec2<u32>,
    pairs: vec2<u32>,
}

fn taps_of(roi: u32, cell: u32) -> CellTaps {
    let lines = vec2(cell / params.columns, params.rows + cell % params.columns);
    let counts = header_at(roi) + 1u + lines;
    return CellTaps(pair_at(roi, 0u, 0u) + lines, vec2(headers[counts.x], headers[counts.y]));
}

fn tap_pair(first: u32, pair: u32) -> TapPair {
    return taps[first + pair * (params.rows + params.columns)];
}

// Whether the bound part of the features has this plane.
fn is_bound(image: u32, channel: u32) -> bool {
    return image != NONE && channel < params.channels
        && image * params.channels + channel - params.first_plane < params.planes;
}

// The element at which a bound plane starts. The image may start in an earlier part; the sum then wraps back.
fn plane_at(image: u32, channel: u32) -> u32 {
    return (image * params.channels - params.first_plane) * params.height * params.width + channel * params.channel_stride;
}

fn output_at(roi: u32, channel: u32, cell: u32) -> u32 {
    return ((params.first_output + roi) * params.channels + channel) * params.rows * params.columns + cell;
}

// Sums a cell of four channels, through the kernel's `load_quad(planes, offset)`, two by two pixels at a time.
// The kernel also sets SKIPS_PADDING: testing for a padded tap pays only where loads are scattered.
fn pool_quad(cell: CellTaps, planes: vec4<u32>, first: vec2<u32>, step: vec2<u32>) -> vec4<f32> {
    var sum = vec4(0.0);
    for (var i = first.x; i < cell.pairs.x; i += step.x) {
        let y = tap_pair(cell.first.x, i);
        var upper = vec4(0.0);
        var lower = vec4(0.0);
        for (var j = first.y; j < cell.pairs.y; j += step.y) {
            let x = tap_pair(cell.first.y, j);
            let has_right = !SKIPS_PADDING || x.offsets.y != x.offsets.x;
            let has_lower = !SKIPS_PADDING || y.offsets.y != y.offsets.x;
            let a = load_quad(planes, y.offsets.x + x.offsets.x);
            var b = vec4(0.0);
            var c = vec4(0.0);
            var d = vec4(0.0);
            if has_right {
                b = load_quad(planes, y.offsets.x + x.offsets.y);
            }
            if has_lower {
                c = load_quad(planes, y.offsets.y + x.offsets.x);
            }
            if has_right & has_lower {
                d = load_quad(planes, y.offsets.y + x.offsets.y);
            }
            upper = upper + x.weights.x * a + x.weights.y * b;
            lower = lower + x.weights.x * c + x.weights.y * d;
        }
        sum = sum + y.weights.x * upper + y.weights.y * lower;
    }
    return sum;
}
