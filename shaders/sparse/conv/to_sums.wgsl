// to_sums.wgsl: stands in for to_output.wgsl when a product takes several passes, which add up in f32.
#import sparse/common/pass

var<storage, read_write> output: array<f32>;

fn emit(row: u32, column: u32, sum: f32) {
    let index = (row - params.first_row) * params.out_channels + column;
    output[index] = select(output[index] + sum, sum, params.is_first != 0u);
}
