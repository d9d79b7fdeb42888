// share_upright.wgsl: a strip's share of an upright ROI's gradient.
#import element/*/load, primitives/bilinear/taps, roi/strips, roi/tables

// Whether each cell hands its gradient to its winner alone.
override HAS_WINNERS: bool;

var<storage, read> inverse: array<vec4<u32>>;
var<storage, read> winners: array<Winners>;

// One ROI is summed apart, so that rounding does not build up over thousands on one pixel.
var<private> shares: array<vec4<f32>, STRIP>;

// A non-finite gradient must not reach the pixels between a cell's samples.
fn add_weighted(sum: vec4<f32>, weights: vec4<f32>, gradient: vec4<f32>) -> vec4<f32> {
    return select(sum, sum + weights * gradient, weights != vec4(0.0));
}

// The same for one weight, where a branch is cheaper than four selections.
fn add_scaled(sum: vec4<f32>, weight: f32, gradient: vec4<f32>) -> vec4<f32> {
    if weight == 0.0 {
        return sum;
    }
    return sum + weight * gradient;
}

fn add_column(weights: vec4<f32>, row_weights: vec2<f32>, upper: vec4<f32>, lower: vec4<f32>) {
    let gradient = add_scaled(add_scaled(vec4(0.0), row_weights.x, upper), row_weights.y, lower);
    shares[0] = add_scaled(shares[0], weights.x, gradient);
    shares[1] = add_scaled(shares[1], weights.y, gradient);
    shares[2] = add_scaled(shares[2], weights.z, gradient);
    shares[3] = add_scaled(shares[3], weights.w, gradient);
}

fn add_winners(at: u32, y: u32, x: u32) {
    let winner = winners[at];
    let gradient = widen_quad(gradients[at]);
    let row_weights = nearness(winner.y, y);
    shares[0] = add_weighted(shares[0], row_weights * nearness(winner.x, x), gradient);
    shares[1] = add_weighted(shares[1], row_weights * nearness(winner.x, x + 1u), gradient);
    shares[2] = add_weighted(shares[2], row_weights * nearness(winner.x, x + 2u), gradient);
    shares[3] = add_weighted(shares[3], row_weights * nearness(winner.x, x + 3u), gradient);
}

fn add_shares(roi: u32, y: u32, x: u32, quad: u32) {
    let records = vec2(record_at(roi, y / STRIP), record_at(roi, strip_counts().x + x / STRIP));
    let ranges = vec2(inverse[records.x][y % STRIP], inverse[records.y].x);
    let first = max(ranges & vec2(0xffffu), vec2(params.first_row, 0u));
    let end = min(ranges >> vec2(16u), vec2(params.end_row, params.columns));
    if any(first >= end) {
        return;
    }
    shares = array<vec4<f32>, STRIP>();
    // Weighted cells go two by two, so that their loads overlap.
    let step = select(2u, 1u, HAS_WINNERS);
    let right = chunk_quads();
    let down = params.columns * right;
    for (var row = first.x; row < end.x; row += step) {
        let has_lower = row + 1u < end.x;
        let weights_at = records.x + 1u + row;
        let row_weights = bitcast<vec2<f32>>(vec2(inverse[weights_at][y % STRIP], inverse[weights_at + u32(has_lower)][y % STRIP]));
        for (var column = first.y; column < end.y; column += step) {
            let at = cell_quad_at(roi, row * params.columns + column, quad);
            if HAS_WINNERS {
                add_winners(at, y, x);
                continue;
            }
            let has_right = column + 1u < end.y;
            let left_weights = bitcast<vec4<f32>>(inverse[records.y + 1u + column]);
            let upper_left = widen_quad(gradients[at]);
            var right_weights = vec4(0.0);
            var upper_right = vec4(0.0);
            var lower_left = vec4(0.0);
            var lower_right = vec4(0.0);
            if has_lower {
                lower_left = widen_quad(gradients[at + down]);
            }
            if has_right {
                right_weights = bitcast<vec4<f32>>(inverse[records.y + 2u + column]);
                upper_right = widen_quad(gradients[at + right]);
            }
            if has_lower & has_right {
                lower_right = widen_quad(gradients[at + down + right]);
            }
            add_column(left_weights, row_weights, upper_left, lower_left);
            add_column(right_weights, row_weights, upper_right, lower_right);
        }
    }
    sums[0] += shares[0];
    sums[1] += shares[1];
    sums[2] += shares[2];
    sums[3] += shares[3];
}
