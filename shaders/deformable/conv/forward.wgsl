// forward.wgsl: a client of product.wgsl. For each weight group, [pixel of any image, term] times [term, output].
#import deformable/conv/product, deformable/conv/terms, element/*/store

var<storage, read> weight: array<vec4<f32>>;
var<storage, read> bias: array<Word>;

alias Left = Sampled;
alias Right = vec4<f32>;

fn steps_of(group: u32) -> vec2<u32> {
    return vec2(0u, ceil_div(4u * terms(), DEPTH));
}

fn fetch_left(group: u32, at: vec2<u32>, earlier: Left) -> Left {
    var sampled = earlier;
    // Within a run, the next term has the same sample.
    if sampled.place.y > DEPTH {
        sampled.place = vec2(sampled.place.x + DEPTH, sampled.place.y - DEPTH);
    } else if all(at < vec2(params.product.x, terms())) {
        let term = term_of(group, at.y);
        let image = at.x / params.pixels;
        let pixel = at.x % params.pixels;
        let plane = plane_of(term, image);
        sampled = aim(term, image, sample_with(load_learned(plane, pixel), plane, pixel, false));
    } else {
        sampled = Sampled();
    }
    return with_cells(sampled);
}

fn fetch_right(group: u32, at: vec2<u32>, earlier: Right) -> Right {
    var weights = vec4(0.0);
    if all(at < vec2(4u * terms(), params.product.y)) {
        weights = weight[(group * 4u * terms() + at.x) * params.product.y + at.y];
    }
    return weights;
}

fn left_quad(left: Left) -> vec4<f32> {
    return left.cells * left.shares;
}

fn right_quad(right: Right) -> vec4<f32> {
    return right;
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
