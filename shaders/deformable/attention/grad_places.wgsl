// grad_places.wgsl: the gradients of the locations and the weights.
#import deformable/attention/rows, deformable/attention/samples, deformable/grad_places

var<storage, read_write> grad_locations: array<vec2<f32>>;
var<storage, read_write> grad_weights: array<f32>;

fn put_gradients(index: u32, of_position: vec2<f32>, of_scale: f32) {
    grad_locations[params.first_grad_location / 2u + index] = of_position * vec2<f32>(level_of(index).size);
    grad_weights[params.first_grad_weight + index] = of_scale;
}
