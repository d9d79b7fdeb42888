// layer.wgsl: the sizes of a convolution. A head is an offset group, and a pixel is a cell of the output.
//
// A term is one tap of one quad of a weight group. A group's terms are numbered as [tap, quad].
#import deformable/maps

struct Params {
    maps: MapsParams,
    size: vec2<u32>,
    stride: vec2<u32>,
    padding: vec2<u32>,
    dilation: vec2<u32>,
    // The rows of a product, and its quads of columns.
    product: vec2<u32>,
    kernel_width: u32,
    taps: u32,
    output_width: u32,
    pixels: u32,
    out_channels: u32,
    // Of one weight group.
    group_channels: u32,
    group_quads: u32,
    group_outputs: u32,
    // The element at which the first image starts in each buffer, or NONE for one that is absent.
    first_offset: u32,
    first_mask: u32,
    first_output: u32,
    first_grad_offset: u32,
    first_grad_mask: u32,
    has_bias: u32,
    includes_minus_one: u32,
    // Whether the weight is packed for the backward pass.
    is_backward: u32,
    // How many partial sums each weight has, and the steps along the pixels that they share.
    slices: u32,
    first_step: u32,
    end_step: u32,
}

fn terms() -> u32 {
    return params.taps * params.group_quads;
}

// Where a channel of a pixel is in the output, and in its gradient.
fn output_at(image: u32, channel: u32, pixel: u32) -> u32 {
    return params.first_output + (image * params.out_channels + channel) * params.pixels + pixel;
}
