// samples.wgsl: the positions of ROIAlign's samples along one line.
#import common/exact, roi/lines, roi/rois, roi/tables

struct Samples {
    origin: u32,
    cells: Cells,
    // The samples outside this range are off the map. An enormous ROI has few inside it.
    first: u32,
    end: u32,
}

// The result may be infinite or NaN.
fn position(samples: Samples, index: u32) -> u32 {
    var middle = bitcast<u32>(f32(index) + 0.5);
    if index >= 0x800000u {
        middle = exact_add(exact_from(index), HALF);
    }
    let offset = exact_mul(middle, samples.cells.bin);
    return exact_add(samples.origin, exact_div(offset, samples.cells.divisor));
}

fn is_before_map(at: u32) -> bool {
    return exact_less(at, ONE | SIGN);
}

fn is_on_map(at: u32, size: u32) -> bool {
    return is_finite(at) && !is_before_map(at) && !exact_less(bitcast<u32>(f32(size)), at);
}

fn clamp_to_map(at: u32, size: u32) -> f32 {
    return clamp(bitcast<f32>(at), 0.0, f32(size - 1u));
}

fn samples_of(line: Line) -> Samples {
    let shift = params.aligned * HALF;
    let start = exact_sub(line.scaled_ends.x, shift);
    let cells = cut_into_cells(exact_sub(exact_sub(line.scaled_ends.y, shift), start), line.cells);
    var samples = Samples(exact_add(start, exact_mul(exact_from(line.cell), cells.bin)), cells, 0u, cells.samples);
    if params.sampling_ratio == 0u && cells.samples > 16u {
        var above = cells.samples;
        while samples.first < above {
            let middle = (samples.first + above) / 2u;
            if is_before_map(position(samples, middle)) {
                samples.first = middle + 1u;
            } else {
                above = middle;
            }
        }
        // Adaptive samples ascend a pixel at a time. In a cell of millions of pixels, rounding may bunch them up.
        samples.end = min(cells.samples, samples.first + line.size + 16u);
    }
    return samples;
}
