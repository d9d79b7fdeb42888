// share_upright.wgsl: a pixel's share of an upright ROI's gradient.

// Whether each cell hands its gradient to its winner alone.
override HAS_WINNERS: bool;

@group(0) @binding(6) var<storage, read> inverse: array<u32>;
@group(0) @binding(7) var<storage, read> winners: array<Winners>;

fn nearness(positions: vec4<f32>, pixel: u32) -> vec4<f32> {
    return max(1.0 - abs(positions - f32(pixel)), vec4(0.0));
}

fn share_of(roi: u32, y: u32, x: u32, quad: u32) -> vec4<f32> {
    let records = vec2(record_at(roi, y), record_at(roi, params.height + x));
    let ranges = vec2(inverse[records.x], inverse[records.y]);
    let first = ranges & vec2(0xffffu);
    let end = first + (ranges >> vec2(16u));
    var sum = vec4(0.0);
    for (var row = max(first.x, params.first_row); row < min(end.x, params.end_row); row++) {
        let row_weight = bitcast<f32>(inverse[records.x + 1u + row - first.x]);
        for (var column = first.y; column < end.y; column++) {
            let cell = row * params.columns + column;
            var weights = vec4(row_weight * bitcast<f32>(inverse[records.y + 1u + column - first.y]));
            if HAS_WINNERS {
                let winner = winners[cell_quad_at(roi, cell, quad)];
                weights = nearness(winner.y, y) * nearness(winner.x, x);
            }
            // A non-finite gradient must not reach the pixels between a cell's samples.
            sum += select(vec4(0.0), weights * gradient_of(roi, cell, quad), weights != vec4(0.0));
        }
    }
    return sum;
}
