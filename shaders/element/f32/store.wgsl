// store.wgsl: a kernel's output, held as f32.

var<storage, read_write> output: array<f32>;

fn store(index: u32, value: f32) {
    output[index] = value;
}
