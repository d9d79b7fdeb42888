// reduce_rotated.wgsl: a cell of a rotated ROI as the mean of its samples. In a large cell, only those near the map
// are visited.
#import common/trigonometry, primitives/bilinear/sample, roi/frame, roi/pool, roi/sums, roi/tables

fn reduce(roi: u32, cell_index: u32, planes: vec4<u32>, first: vec2<u32>, step: vec2<u32>) -> Partial {
    let frame = frame_of(roi);
    let cell = vec2(cell_index % params.columns, cell_index / params.columns);
    let is_large = params.sampling_ratio == 0u && any(frame.samples > vec2(16u));
    let origin = frame.start + vec2<f32>(cell) * frame.bin;
    let spacing = frame.bin / frame.divisor;
    let most = params.height + params.width + 32u;
    // The part of the plane that samples read, as seen from the ROI's centre.
    let map_middle = (map_size() - 1.0) / 2.0 - frame.centre;
    let map_reach = (map_size() + 1.0) / 2.0;

    var rows = vec2(0u, frame.samples.y);
    if is_large {
        let middle = turn_back(map_middle, frame.direction).y;
        rows = samples_near(middle, turned_reach(map_reach, frame.direction).y, origin.y, spacing.y, frame.samples.y, most);
    }
    var sum = vec4(0.0);
    for (var row = rows.x + first.x; row < rows.y; row += step.x) {
        var columns = vec2(0u, frame.samples.x);
        if is_large {
            // A row of samples is a line, which crosses the map's span of x and its span of y.
            let ahead = map_middle - turn(vec2(0.0, sample_offset(frame, cell, vec2(row)).y), frame.direction);
            for (var axis = 0; axis < 2; axis++) {
                let slope = frame.direction[axis];
                if abs(slope) > 1e-3 {
                    let middle = clamp(ahead[axis], -1e30, 1e30) / slope;
                    let near = samples_near(middle, map_reach[axis] / abs(slope), origin.x, spacing.x, frame.samples.x, 1u << 30u);
                    columns = vec2(max(columns.x, near.x), min(columns.y, near.y));
                }
            }
            columns.y = min(columns.y, columns.x + 2u * most);
        }
        // Summed apart, so that rounding does not build up over a large cell.
        var row_sum = vec4(0.0);
        for (var column = columns.x + first.y; column < columns.y; column += step.y) {
            let at = sample_position(frame, cell, vec2(column, row));
            if at.x != NOWHERE {
                let y = pair_around(at.y, params.height, pixel_strides().x);
                row_sum += weigh_pixels(planes, y, pair_around(at.x, params.width, pixel_strides().y));
            }
        }
        sum += row_sum;
    }
    return sum / frame.divisor.x / frame.divisor.y;
}
