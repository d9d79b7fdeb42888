// grad_weight.wgsl: a client of product.wgsl. For each slice and weight group, it adds [output, pixel] times
// [pixel, term] to that slice's sums. Each image starts a new step.
#import deformable/conv/grad_output, deformable/conv/product, deformable/conv/terms

// [slice, output, term].
var<storage, read_write> sums: array<vec4<f32>>;

alias Left = vec4<f32>;

struct Right {
    sampled: Sampled,
    // What was learned for the next step's sample, if that is in the same image.
    has_next: bool,
    next: vec3<u32>,
}

fn groups() -> u32 {
    return params.out_channels / params.group_outputs;
}

fn steps_of(batch: u32) -> vec2<u32> {
    let slice = batch / groups();
    let each = ceil_div(params.end_step - params.first_step, params.slices);
    return min(params.first_step + vec2(slice, slice + 1u) * each, vec2(params.end_step));
}

// The image (x) and the pixel (y) of a place along the depth.
fn pixel_at(depth: u32) -> vec2<u32> {
    let padded = ceil_div(params.pixels, DEPTH) * DEPTH;
    return vec2(depth / padded, depth % padded);
}

fn fetch_left(batch: u32, at: vec2<u32>, earlier: Left) -> Left {
    let pixel = pixel_at(4u * at.y);
    let first = output_at(pixel.x, batch % groups() * params.group_outputs + at.x, pixel.y);
    var grads = vec4(0.0);
    if at.x < params.group_outputs && pixel.y < params.pixels {
        grads = load_grads(first, 1u, params.pixels - pixel.y);
    }
    return grads;
}

fn fetch_right(batch: u32, at: vec2<u32>, earlier: Right) -> Right {
    let pixel = pixel_at(at.x);
    let term = term_of(batch % groups(), min(at.y, terms() - 1u));
    let plane = plane_of(term, pixel.x);
    var right = Right();
    if at.y < terms() && pixel.y < params.pixels {
        var learned = earlier.next;
        if !earlier.has_next {
            learned = load_learned(plane, pixel.y);
        }
        right.sampled = aim(term, pixel.x, sample_with(learned, plane, pixel.y, false));
        right.has_next = pixel.y + DEPTH < params.pixels;
    }
    right.sampled = with_cells(right.sampled);
    right.next = load_learned(plane, min(pixel.y + DEPTH, params.pixels - 1u));
    return right;
}

fn left_quad(left: Left) -> vec4<f32> {
    return left;
}

fn right_quad(right: Right) -> vec4<f32> {
    return right.sampled.cells * right.sampled.shares;
}

fn emit(batch: u32, row: u32, term: u32, more: vec4<f32>) {
    sums[(batch * params.group_outputs + row) * terms() + term] += more;
}
