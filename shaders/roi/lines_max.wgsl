// lines_max.wgsl: the lines of ROIAlign's maximum, with a pair for each sample in its order.
//
// Samples off the map take part as zeros. One pair without weight stands for each run of them.
#import roi/lines, roi/samples

fn put_line(line: Line) {
    let samples = samples_of(line);
    var is_off_map = samples.first > 0u;
    for (var index = samples.first; index < samples.end; index++) {
        let at = position(samples, index);
        if !is_on_map(at, line.size) {
            is_off_map = true;
            continue;
        }
        if is_off_map {
            put_pair(vec2(u32(clamp_to_map(at, line.size))), vec2(0.0));
            is_off_map = false;
        }
        put_sample(clamp_to_map(at, line.size));
    }
    if is_off_map || samples.end < samples.cells.samples {
        put_pair(vec2(written.last_pixel), vec2(0.0));
    }
}
