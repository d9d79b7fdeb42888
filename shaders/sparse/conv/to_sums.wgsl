// to_sums.wgsl: stands in for epilogue.wgsl when a product takes several passes.

@group(0) @binding(6) var<storage, read_write> partial_sums: array<f32>;

fn emit(row: u32, column: u32, sum: f32) {
    let index = (row - params.first_row) * params.out_channels + column;
    partial_sums[index] = select(partial_sums[index] + sum, sum, params.is_first != 0u);
}
