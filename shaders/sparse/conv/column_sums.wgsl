// column_sums.wgsl: a workgroup sums COLUMNS columns of a matrix, over a progression of its rows, in a fixed order.
//
// The client supplies `term_at(row, column) -> f32`.

const COLUMNS = 32u;
const ROWS_AT_ONCE = 8u;

var<workgroup> partial_sums: array<f32, THREADS>;

fn term_before(end: u32, row: u32, column: u32) -> f32 {
    return select(0.0, term_at(min(row, end - 1u), column), row < end);
}

// The sum of the invocation's column over ROWS_AT_ONCE rows from `first` on, then from `apart` rows later, and so on.
fn column_sum(first: u32, apart: u32, end: u32, column: u32, thread: u32) -> f32 {
    var sum = 0.0;
    // Four loads are in flight at once.
    for (var start = first; start < end; start += 4u * apart) {
        let rows = start + thread / COLUMNS + apart * vec4(0u, 1u, 2u, 3u);
        sum += (term_before(end, rows.x, column) + term_before(end, rows.y, column))
            + (term_before(end, rows.z, column) + term_before(end, rows.w, column));
    }
    partial_sums[thread] = sum;
    workgroupBarrier();
    var total = 0.0;
    for (var row = 0u; row < ROWS_AT_ONCE; row++) {
        total += partial_sums[row * COLUMNS + thread % COLUMNS];
    }
    return total;
}
