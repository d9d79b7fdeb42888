// grad_samples.wgsl: a client of product.wgsl. It gives the gradient of some quads of each sample, for rows.wgsl.
//
// Those quads are whole runs, or lie within one. For each such piece of each head, it multiplies
// [pixel of any image, output of the piece's group] by [output, tap and quad of the piece].
#import deformable/conv/grad_output, deformable/conv/product

var<storage, read> weight: array<vec4<f32>>;
var<storage, read_write> rows: array<vec4<f32>>;

struct Fetched {
    grads: vec4<f32>,
    weights: vec4<f32>,
}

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

fn fetch(piece: u32, left: vec2<u32>, right: vec2<u32>, earlier: Fetched) -> Fetched {
    let quad = place_of(piece).x * params.maps.head_quads + params.maps.first_quad + place_of(piece).y;
    let first_output = quad / params.group_quads * params.group_outputs;
    var fetched = Fetched();
    if left.x < params.product.x && 4u * left.y < params.group_outputs {
        let first = output_at(left.x / params.pixels, first_output + 4u * left.y, left.x % params.pixels);
        fetched.grads = load_grads(first, params.pixels, params.group_outputs - 4u * left.y);
    }
    if all(right < vec2(params.group_outputs, params.product.y)) {
        let term = right.y / piece_quads() * params.group_quads + quad % params.group_quads + right.y % piece_quads();
        fetched.weights = weight[(first_output + right.x) * terms() + term];
    }
    return fetched;
}

fn operands(fetched: Fetched) -> mat2x4<f32> {
    return mat2x4(fetched.grads, fetched.weights);
}

fn emit(piece: u32, row: u32, quad: u32, sums: vec4<f32>) {
    let plane = (row / params.pixels * params.maps.heads + place_of(piece).x) * params.taps + quad / piece_quads();
    let sample = plane * params.pixels + row % params.pixels;
    rows[sample * params.maps.quads + place_of(piece).y + quad % piece_quads()] = sums;
}
