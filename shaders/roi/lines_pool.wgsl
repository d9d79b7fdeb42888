// lines_pool.wgsl: the lines of ROIPool, with a lone tap for each pixel covered.
#import common/exact, roi/lines

// WGSL's `round` sends halves to the even neighbour.
fn round_away(bits: u32) -> u32 {
    let magnitude = bitcast<f32>(bits & ~SIGN);
    return bitcast<u32>(floor(magnitude) + f32(magnitude - floor(magnitude) >= 0.5)) | (bits & SIGN);
}

// `start + offset`, cut to the map.
fn edge(start: u32, offset: f32, size: u32) -> u32 {
    return u32(bitcast<f32>(exact_min(exact_max(exact_add(start, bitcast<u32>(offset)), 0u), bitcast<u32>(f32(size)))));
}

fn put_line(line: Line) {
    let start = round_away(line.scaled_ends.x);
    let extent = exact_max(exact_add(exact_sub(round_away(line.scaled_ends.y), start), ONE), ONE);
    let bin = exact_div(extent, exact_from(line.cells));
    let largest = INFINITY - 1u;
    let first = edge(start, floor(bitcast<f32>(min(exact_mul(exact_from(line.cell), bin), largest))), line.size);
    let end = edge(start, ceil(bitcast<f32>(min(exact_mul(exact_from(line.cell + 1u), bin), largest))), line.size);
    for (var pixel = first; pixel < end; pixel++) {
        put_pair(vec2(pixel), vec2(1.0, 0.0));
    }
}
