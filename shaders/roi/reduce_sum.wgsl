// reduce_sum.wgsl: a cell as the weighted sum of its taps.
#import primitives/bilinear/sample, roi/pool, roi/sums

fn reduce(roi: u32, cell: u32, planes: vec4<u32>, first: vec2<u32>, step: vec2<u32>) -> Partial {
    let lines = taps_of(roi, cell);
    var sum = vec4(0.0);
    for (var i = first.x; i < lines.pairs.x; i += step.x) {
        let y = tap_pair(lines.first.x, i);
        for (var j = first.y; j < lines.pairs.y; j += step.y) {
            sum += weigh_pixels(planes, y, tap_pair(lines.first.y, j));
        }
    }
    return sum;
}
