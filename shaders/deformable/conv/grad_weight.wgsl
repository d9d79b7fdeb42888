// grad_weight.wgsl: a client of product.wgsl. For each slice and weight group, it adds [output, pixel] times
// [pixel, term] to that slice's sums. Each image starts a new step.
#import deformable/conv/grad_output, deformable/conv/product, deformable/conv/terms

// [slice, output, term].
var<storage, read_write> sums: array<vec4<f32>>;

struct Fetched {
    grads: vec4<f32>,
    sampled: Sampled,
}

fn groups() -> u32 {
    return params.out_channels / params.group_outputs;
}

fn steps_of(batch: u32) -> vec2<u32> {
    let slice = batch / groups();
    let each = ceil_div(params.end_step - params.first_step, params.slices);
    return min(params.first_step + vec2(slice, slice + 1u) * each, vec2(params.end_step));
}

fn fetch(batch: u32, left: vec2<u32>, right: vec2<u32>, earlier: Fetched) -> Fetched {
    let group = batch % groups();
    let padded = ceil_div(params.pixels, DEPTH) * DEPTH;
    let image = right.x / padded;
    let pixels = vec2(4u * left.y, right.x) - image * padded;
    var fetched = Fetched();
    if left.x < params.group_outputs && pixels.x < params.pixels {
        let first = output_at(image, group * params.group_outputs + left.x, pixels.x);
        fetched.grads = load_grads(first, 1u, params.pixels - pixels.x);
    }
    if right.y < terms() && pixels.y < params.pixels {
        let term = term_of(group, right.y);
        fetched.sampled = load_sampled(term, image, sample_for(term, image, pixels.y));
    }
    return fetched;
}

fn operands(fetched: Fetched) -> mat2x4<f32> {
    return mat2x4(fetched.grads, fetched.sampled.cells * fetched.sampled.shares);
}

fn emit(batch: u32, row: u32, term: u32, more: vec4<f32>) {
    sums[(batch * params.group_outputs + row) * terms() + term] += more;
}
