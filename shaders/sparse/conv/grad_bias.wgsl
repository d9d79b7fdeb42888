// grad_bias.wgsl: a workgroup sums some channels of a slice's share of the rows.
#import element/*/load, sparse/common/pass, sparse/conv/column_sums

var<storage, read> grad_output: array<Word>;
var<storage, read_write> sums: array<f32>;

fn term_at(row: u32, column: u32) -> f32 {
    let element = (row - params.row_base) * params.out_channels + column;
    return widen(grad_output[word_of(element)], element);
}

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let across = ceil_div(params.out_channels, COLUMNS);
    let slice = index_of(workgroup) / across;
    let column = index_of(workgroup) % across * COLUMNS + thread % COLUMNS;
    let first = params.first_row + slice * ROWS_AT_ONCE;
    let read = min(column, params.out_channels - 1u);
    var sum = column_sum(first, params.slices * ROWS_AT_ONCE, end_of_live_rows(), read, thread);
    if thread < COLUMNS && column == read && slice < params.slices {
        if params.is_first == 0u {
            sum += sums[slice * params.out_channels + column];
        }
        sums[slice * params.out_channels + column] = sum;
    }
}
