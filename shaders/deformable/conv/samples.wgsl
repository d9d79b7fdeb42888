// samples.wgsl: the samples of a convolution, numbered as the mask is: [image, head, tap, pixel].
#import common/exact, deformable/conv/layer, deformable/sample

var<storage, read> offsets: array<u32>;
var<storage, read> mask: array<u32>;

// A slope jumps at each whole position, so there the last bit counts, even of a subnormal that a device would flush.
fn exact_position(start: f32, offset: f32) -> f32 {
    let bits = exact_add(bitcast<u32>(start), bitcast<u32>(offset));
    return bitcast<f32>(select(bits, SIGN | 0x800000u, (bits > SIGN) & (bits < (SIGN | 0x800000u))));
}

// The bits of a sample's offset, x and then y, and of its mask. `plane` is an image, head and tap, as one number.
fn load_learned(plane: u32, pixel: u32) -> vec3<u32> {
    let at = params.first_offset + 2u * plane * params.pixels + pixel;
    var learned = vec3(offsets[at + params.pixels], offsets[at], ONE);
    if params.first_mask != NONE {
        learned.z = mask[params.first_mask + plane * params.pixels + pixel];
    }
    return learned;
}

fn sample_with(learned: vec3<u32>, plane: u32, pixel: u32, is_exact: bool) -> Sample {
    let tap = plane % params.taps;
    let in_padded = vec2(pixel % params.output_width, pixel / params.output_width) * params.stride
        + vec2(tap % params.kernel_width, tap / params.kernel_width) * params.dilation;
    let start = vec2<f32>(vec2<i32>(in_padded) - vec2<i32>(params.padding));
    let offset = tamed(learned.xy);
    var position = start + offset;
    if is_exact {
        position = vec2(exact_position(start.x, offset.x), exact_position(start.y, offset.y));
    }
    return sample_at(position, Level(params.size, 0u), bitcast<f32>(learned.z), params.includes_minus_one != 0u);
}

fn numbered_sample(index: u32) -> Sample {
    let plane = index / params.pixels;
    return sample_with(load_learned(plane, index % params.pixels), plane, index % params.pixels, true);
}

// A sample's image and head, as one number.
fn map_of(index: u32) -> u32 {
    return index / params.pixels / params.taps;
}
