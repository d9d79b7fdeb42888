// forward.wgsl: a client of product.wgsl. For each weight group, [pixel of any image, term] times [term, output].
#import deformable/conv/product, deformable/conv/terms, element/*/store

var<storage, read> weight: array<vec4<f32>>;
var<storage, read> bias: array<Word>;

struct Fetched {
    sampled: Sampled,
    weights: vec4<f32>,
    // The next terms mostly have the same sample. This is its image, and one more than its plane.
    image: u32,
    after_plane: u32,
    sample: Sample,
}

fn steps_of(group: u32) -> vec2<u32> {
    return vec2(0u, ceil_div(4u * terms(), DEPTH));
}

fn fetch(group: u32, left: vec2<u32>, right: vec2<u32>, earlier: Fetched) -> Fetched {
    var fetched = Fetched(Sampled(), vec4(0.0), earlier.image, earlier.after_plane, earlier.sample);
    if all(left < vec2(params.product.x, terms())) {
        let term = term_of(group, left.y);
        if term.plane + 1u != fetched.after_plane {
            fetched.image = left.x / params.pixels;
            fetched.after_plane = term.plane + 1u;
            fetched.sample = sample_for(term, fetched.image, left.x % params.pixels);
        }
        fetched.sampled = load_sampled(term, fetched.image, fetched.sample);
    }
    if all(right < vec2(4u * terms(), params.product.y)) {
        fetched.weights = weight[(group * 4u * terms() + right.x) * params.product.y + right.y];
    }
    return fetched;
}

fn operands(fetched: Fetched) -> mat2x4<f32> {
    return mat2x4(fetched.sampled.cells * fetched.sampled.shares, fetched.weights);
}

fn emit(group: u32, row: u32, quad: u32, sums: vec4<f32>) {
    var rest = sums;
    for (var own = 4u * quad; own < min(4u * quad + 4u, params.group_outputs); own++) {
        let channel = group * params.group_outputs + own;
        var sum = rest.x;
        if params.has_bias != 0u {
            sum += widen(bias[word_of(channel)], channel);
        }
        store(output_at(row / params.pixels, channel, row % params.pixels), sum);
        rest = rest.yzww;
    }
}
