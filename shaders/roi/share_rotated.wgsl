// share_rotated.wgsl: a pixel's share of a rotated ROI's gradient, from the samples that may lie within 1 of it.
#import common/trigonometry, element/*/load, roi/frame, roi/tables, roi/tiles_rotated

var<storage, read> headers: array<u32>;

fn add_shares(roi: u32, y: u32, x: u32, quad: u32) {
    let frame = frame_of(roi);
    let pixel = vec2(f32(x), f32(y));
    let middle = turn_back(pixel - frame.centre, frame.direction);
    let reach = turned_reach(vec2(1.0), frame.direction);
    let spacing = frame.bin / frame.divisor;
    // Here samples are counted through all the cells. Adaptive ones are over half a pixel apart, or one to a cell.
    let cells = vec2(params.columns, params.rows);
    let per_cell = min(frame.samples, vec2(1u << 30u) / cells);
    let most = select(cells + 12u, cells * per_cell, params.sampling_ratio > 0u);
    let columns = samples_near(middle.x, reach.x, frame.start.x, spacing.x, cells.x * per_cell.x, most.x);
    let rows = samples_near(middle.y, reach.y, frame.start.y, spacing.y, cells.y * per_cell.y, most.y);

    var sum = vec4(0.0);
    for (var row = max(rows.x, params.first_row * per_cell.y); row < min(rows.y, params.end_row * per_cell.y); row++) {
        // Summed apart, so that rounding does not build up over thousands of samples.
        var row_sum = vec4(0.0);
        for (var column = columns.x; column < columns.y; column++) {
            let cell = vec2(column, row) / per_cell;
            let nearness = 1.0 - abs(sample_position(frame, cell, vec2(column, row) - cell * per_cell) - pixel);
            if all(nearness > vec2(0.0)) {
                row_sum += nearness.x * nearness.y * widen_quad(gradients[cell_quad_at(roi, cell.y * params.columns + cell.x, quad)]);
            }
        }
        sum += row_sum;
    }
    sums[0] += sum / frame.divisor.x / frame.divisor.y;
}
