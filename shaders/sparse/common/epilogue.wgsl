// epilogue.wgsl: what is done to a sum before it is stored.
#import sparse/common/pass

var<storage, read> scale: array<f32>;
var<storage, read> bias: array<f32>;

fn finished(sum: f32, column: u32) -> f32 {
    // The sign of a sum that underflowed could depend on the zeros that other rows of its tile had it add.
    var value = select(sum, 0.0, bitcast<u32>(sum) == 0x80000000u);
    if params.has_scale != 0u {
        value *= scale[column];
    }
    if params.has_bias != 0u {
        value += bias[column];
    }
    if params.has_relu != 0u && is_negative(bitcast<u32>(value)) {
        value = 0.0;
    }
    return value;
}
