// store.wgsl: a kernel's output, held as f16.
#import common/f16_bits
enable f16;

var<storage, read_write> output: array<f16>;

fn store(index: u32, value: f32) {
    output[index] = f16(unpack2x16float(f16_bits(value)).x);
}
