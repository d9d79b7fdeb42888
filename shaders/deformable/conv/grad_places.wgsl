// grad_places.wgsl: adds some quads' share to the gradients of the offsets and the mask. The first quads start them.
#import deformable/conv/rows, deformable/conv/samples, deformable/grad_places

var<storage, read_write> grad_offsets: array<f32>;
var<storage, read_write> grad_mask: array<f32>;

fn put_gradients(index: u32, of_position: vec2<f32>, of_scale: f32) {
    let is_first = params.maps.first_quad == 0u;
    let y = params.first_grad_offset + index / params.pixels * params.pixels + index;
    let x = y + params.pixels;
    grad_offsets[y] = select(grad_offsets[y], 0.0, is_first) + of_position.y;
    grad_offsets[x] = select(grad_offsets[x], 0.0, is_first) + of_position.x;
    if params.first_grad_mask != NONE {
        let at = params.first_grad_mask + index;
        grad_mask[at] = select(grad_mask[at], 0.0, is_first) + of_scale;
    }
}
