// to_output.wgsl: stores a finished sum.
#import element/*/store, sparse/common/epilogue, sparse/common/pass

fn emit(row: u32, column: u32, sum: f32) {
    store((row - params.row_base) * params.out_channels + column, finished(sum, column));
}
