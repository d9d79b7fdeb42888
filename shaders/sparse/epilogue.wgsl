// epilogue.wgsl: stores a finished sum. The kernel declares `scale`, `bias` and `output`.

fn finished(sum: f32, column: u32) -> f32 {
    var value = sum;
    if params.has_scale != 0u {
        value *= scale[column];
    }
    if params.has_bias != 0u {
        value += bias[column];
    }
    if params.has_relu != 0u && value < 0.0 {
        value = 0.0;
    }
    return value;
}

fn emit(row: u32, column: u32, sum: f32) {
    store((row - params.row_base) * params.out_channels + column, finished(sum, column));
}
