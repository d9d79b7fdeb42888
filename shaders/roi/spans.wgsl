// spans.wgsl: which map rows and columns the lines of an upright ROI read.
#import roi/strips, roi/tables

// The first line along an axis, and the number of them.
fn lines_along(is_y: bool) -> vec2<u32> {
    return select(vec2(params.rows, params.columns), vec2(0u, params.rows), is_y);
}

fn line_may_read(roi: u32, line: u32, first: u32, last: u32) -> bool {
    let span = headers[line_at(roi, line) + 1u];
    return (span & 0xffffu) <= last && first <= span >> 16u;
}

fn may_read(roi: u32, is_y: bool, first: u32, last: u32) -> bool {
    let lines = lines_along(is_y);
    var reads = false;
    for (var cell = 0u; cell < lines.y; cell++) {
        reads |= line_may_read(roi, lines.x + cell, first, last);
    }
    return reads;
}
