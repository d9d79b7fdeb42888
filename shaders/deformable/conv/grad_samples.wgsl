// grad_samples.wgsl: a client of product.wgsl. It gives the gradient of some quads of each sample, for rows.wgsl.
//
// Those quads are whole runs, or lie within one. For each such piece of each head, it multiplies
// [pixel of any image, output of the piece's group] by [output, tap and quad of the piece].
#import deformable/conv/grad_output, deformable/conv/product

var<storage, read> weight: array<vec4<f32>>;
var<storage, read_write> rows: array<vec4<f32>>;

alias Left = vec4<f32>;
alias Right = vec4<f32>;

fn piece_quads() -> u32 {
    return min(params.maps.quads, params.maps.run_quads);
}

// A piece's head, and its first quad among those that are taken of that head.
fn place_of(piece: u32) -> vec2<u32> {
    return vec2(piece * piece_quads() / params.maps.quads, piece * piece_quads() % params.maps.quads);
}

fn steps_of(piece: u32) -> vec2<u32> {
    return vec2(0u, ceil_div(params.group_outputs, DEPTH));
}

// A piece's first quad among those of all heads.
fn first_quad_of(piece: u32) -> u32 {
    return place_of(piece).x * params.maps.head_quads + params.maps.first_quad + place_of(piece).y;
}

fn first_output_of(piece: u32) -> u32 {
    return first_quad_of(piece) / params.group_quads * params.group_outputs;
}

fn fetch_left(piece: u32, at: vec2<u32>, earlier: Left) -> Left {
    let first = output_at(at.x / params.pixels, first_output_of(piece) + 4u * at.y, at.x % params.pixels);
    var grads = vec4(0.0);
    if at.x < params.product.x && 4u * at.y < params.group_outputs {
        grads = load_grads(first, params.pixels, params.group_outputs - 4u * at.y);
    }
    return grads;
}

fn fetch_right(piece: u32, at: vec2<u32>, earlier: Right) -> Right {
    let term = at.y / piece_quads() * params.group_quads + first_quad_of(piece) % params.group_quads + at.y % piece_quads();
    let place = (first_output_of(piece) + at.x) * terms() + term;
    var weights = vec4(0.0);
    if all(at < vec2(params.group_outputs, params.product.y)) {
        weights = weight[place];
    }
    return weights;
}

fn left_quad(left: Left) -> vec4<f32> {
    return left;
}

fn right_quad(right: Right) -> vec4<f32> {
    return right;
}

fn emit(piece: u32, row: u32, quad: u32, sums: vec4<f32>) {
    let plane = (row / params.pixels * params.maps.heads + place_of(piece).x) * params.taps + quad / piece_quads();
    let sample = plane * params.pixels + row % params.pixels;
    rows[sample * params.maps.quads + place_of(piece).y + quad % piece_quads()] = sums;
}
