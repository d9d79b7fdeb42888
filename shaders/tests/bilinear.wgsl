// bilinear.wgsl: samples a map of one channel in both ways, and also as the sum of every pixel by its nearness.
#import primitives/bilinear/sample

struct Params {
    height: u32,
    width: u32,
    count: u32,
}

var<storage, read> map: array<f32>;
var<storage, read> positions: array<vec2<f32>>;
var<storage, read_write> samples: array<vec4<f32>>;

fn load_quad(planes: vec4<u32>, offset: u32) -> vec4<f32> {
    return vec4(map[planes.x + offset]);
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    if global_index(at) >= params.count {
        return;
    }
    let position = positions[global_index(at)];
    let y = pair_around(position.x, params.height, params.width);
    let x = pair_around(position.y, params.width, 1u);
    var gathered = 0.0;
    for (var pixel = 0u; pixel < params.height * params.width; pixel++) {
        gathered += map[pixel] * nearness(position.xxxx, pixel / params.width).x * nearness(position.yyyy, pixel % params.width).x;
    }
    samples[global_index(at)] = vec4(weigh_pixels(vec4(0u), y, x).x, interpolate(vec4(0u), y, x).x, gathered, weights_around(position.y).y);
}
