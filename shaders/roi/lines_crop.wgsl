// lines_crop.wgsl: the lines of crop_and_resize, each with one sample or none.
#import common/exact, roi/lines, roi/tables

override IS_NEURAL_MOTIFS: bool;

fn put_neural_motifs_sample(line: Line) {
    let last = exact_from(line.size - 1u);
    let extent = exact_div(last, params.scales.x);
    let a = exact_div(line.ends.x, extent);
    let b = exact_div(line.ends.y, extent);
    var at = exact_mul(exact_mul(HALF, exact_add(a, b)), last);
    if line.cells > 1u {
        let step = exact_div(exact_mul(exact_sub(b, a), last), exact_from(line.cells - 1u));
        at = exact_add(exact_mul(a, last), exact_mul(exact_from(line.cell), step));
    }
    if is_finite(at) && !exact_less(at, 0u) && !exact_less(last, at) {
        put_sample(bitcast<f32>(at & ~SIGN));
    }
}

fn put_faster_rcnn_sample(line: Line) {
    let start = line.scaled_ends.x;
    let extent = exact_max(exact_add(exact_sub(line.scaled_ends.y, start), ONE), 0u);
    let at = exact_add(exact_mul(exact_from(line.cell), exact_div(extent, exact_from(line.cells - 1u))), start);
    if is_finite(at) && !exact_less(at, 0u) && exact_less(at, exact_from(line.size)) {
        // Past the last pixel this extrapolates.
        let below = min(u32(bitcast<f32>(at & ~SIGN)), line.size - 2u);
        let fraction = bitcast<f32>(at) - f32(below);
        put_pair(below + vec2(0u, 1u), vec2(1.0 - fraction, fraction));
    }
}

fn put_line(line: Line) {
    if IS_NEURAL_MOTIFS {
        put_neural_motifs_sample(line);
    } else {
        put_faster_rcnn_sample(line);
    }
}
