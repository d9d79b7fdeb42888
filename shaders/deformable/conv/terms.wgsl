// terms.wgsl: the sampled values of a term at a pixel, which a product takes in place of a buffer of columns.
#import deformable/cells, deformable/conv/samples

// They are weighed only when they are staged, so that nothing waits for the loads before.
struct Sampled {
    cells: mat4x4<f32>,
    shares: vec4<f32>,
    are_wanted: vec4<bool>,
    // As `place_of_quad` gives it.
    place: vec2<u32>,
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

fn plane_of(term: Term, image: u32) -> u32 {
    return image * params.maps.heads * params.taps + term.plane;
}

// All but the cells.
fn aim(term: Term, image: u32, sample: Sample) -> Sampled {
    let shares = weights_of(sample);
    let place = place_of_quad(image, term.channels, sample);
    return Sampled(mat4x4<f32>(), shares * sample.scale, shares > vec4(0.0), place);
}

fn with_cells(aimed: Sampled) -> Sampled {
    var sampled = aimed;
    sampled.cells = load_cells_at(aimed.place, params.size.x, aimed.are_wanted);
    return sampled;
}
