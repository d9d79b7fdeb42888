// grad_output.wgsl: loads from the gradient of the output.
#import deformable/conv/layer, element/*/load

var<storage, read> grad_output: array<Word>;

fn load_grad(index: u32) -> f32 {
    return widen(grad_output[word_of(index)], index);
}

// The first four of `count` elements that are `step` apart, and zeros after them. Nothing here waits for a load.
fn load_grads(first: u32, step: u32, count: u32) -> vec4<f32> {
    var grads = vec4(load_grad(first), 0.0, 0.0, 0.0);
    if count > 1u { grads.y = load_grad(first + step); }
    if count > 2u { grads.z = load_grad(first + 2u * step); }
    if count > 3u { grads.w = load_grad(first + 3u * step); }
    return grads;
}
