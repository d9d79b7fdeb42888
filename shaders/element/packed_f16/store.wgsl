// store.wgsl: a kernel's output, held as packed f16.
#import common/f16_bits

var<storage, read_write> output: array<atomic<u32>>;

// Another invocation may own the other half of the word, so only this half is cleared and set.
fn store(index: u32, value: f32) {
    let shift = (index & 1u) * 16u;
    atomicAnd(&output[index >> 1u], ~(0xffffu << shift));
    atomicOr(&output[index >> 1u], f16_bits(value) << shift);
}
