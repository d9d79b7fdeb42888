// lines_mean.wgsl: the lines of ROIAlign's average. Samples that read the same pixel merge into one tap, so a line has
// at most one for each pixel, however many samples it has.
#import common/exact, roi/lines, roi/samples

// A tap that waits for a second to pair with.
var<private> lone_pixel: u32;
var<private> lone_weight: f32;

fn put_tap(pixel: u32, weight: f32) {
    if lone_pixel == NONE {
        lone_pixel = pixel;
        lone_weight = weight;
    } else {
        put_pair(vec2(lone_pixel, pixel), vec2(lone_weight, weight));
        lone_pixel = NONE;
    }
}

fn put_line(line: Line) {
    let samples = samples_of(line);
    let share = 1.0 / bitcast<f32>(samples.cells.divisor);
    lone_pixel = NONE;
    // The pixel below the latest samples, and the weights so far of it and the next.
    var pixel = NONE;
    var weights = vec2(0.0);
    for (var step = samples.first; step < samples.end; step++) {
        // From the lowest position up, also in an inverted ROI.
        let at = position(samples, select(step, samples.end - 1u - step, samples.cells.bin >= SIGN));
        if !is_on_map(at, line.size) {
            continue;
        }
        let clamped = clamp_to_map(at, line.size);
        let below = u32(clamped);
        if pixel != NONE && below != pixel {
            put_tap(pixel, weights.x * share);
            if below != pixel + 1u {
                put_tap(pixel + 1u, weights.y * share);
            }
            weights = vec2(select(0.0, weights.y, below == pixel + 1u), 0.0);
        }
        pixel = below;
        weights += weights_around(clamped);
    }
    if pixel != NONE {
        put_tap(pixel, weights.x * share);
        if weights.y > 0.0 {
            put_tap(pixel + 1u, weights.y * share);
        }
    }
    if lone_pixel != NONE {
        put_tap(lone_pixel, 0.0);
    }
}
