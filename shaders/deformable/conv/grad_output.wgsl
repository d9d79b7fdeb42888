// grad_output.wgsl: loads from the gradient of the output.
#import deformable/conv/layer, element/*/load

var<storage, read> grad_output: array<Word>;

fn load_grad(index: u32) -> f32 {
    return widen(grad_output[word_of(index)], index);
}

// The first four of `count` elements that are `step` apart, and zeros after them. There must be one.
fn load_grads(first: u32, step: u32, count: u32) -> vec4<f32> {
    let lanes = vec4(0u, 1u, 2u, 3u);
    let at = first + min(lanes, vec4(count - 1u)) * step;
    return select(vec4(0.0), vec4(load_grad(at.x), load_grad(at.y), load_grad(at.z), load_grad(at.w)), lanes < vec4(count));
}
