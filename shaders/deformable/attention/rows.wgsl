// rows.wgsl: the gradient of a sample's channels is its head's row of `grad_output`.
#import common/quads, deformable/maps

var<storage, read> rows: array<Quad>;

fn load_row(sample: u32, quad: u32) -> vec4<f32> {
    let start = params.maps.first_row + sample / params.maps.row_samples * params.maps.run + 4u * quad;
    let count = params.maps.run - 4u * quad;
    let at = quads_around(start, count);
    return join_quads(rows[at.x], rows[at.y], start, count);
}
