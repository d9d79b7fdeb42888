// terms.wgsl: the sampled values of a term at a pixel, which a product takes in place of a buffer of columns.
#import deformable/cells, deformable/conv/samples

// They are weighed only when they are staged, so that nothing waits for the loads before.
struct Sampled {
    cells: mat4x4<f32>,
    shares: vec4<f32>,
}

struct Term {
    // The head and tap, as one number.
    plane: u32,
    channels: vec2<u32>,
}

fn term_of(group: u32, index: u32) -> Term {
    let quad = group * params.group_quads + index % params.group_quads;
    return Term(quad / params.maps.head_quads * params.taps + index / params.group_quads, channels_of(quad));
}

fn sample_for(term: Term, image: u32, pixel: u32) -> Sample {
    return sample_in(image * params.maps.heads * params.taps + term.plane, pixel, false);
}

fn load_sampled(term: Term, image: u32, sample: Sample) -> Sampled {
    let shares = weights_of(sample);
    return Sampled(load_cells(image, term.channels, sample, shares > vec4(0.0)), shares * sample.scale);
}
