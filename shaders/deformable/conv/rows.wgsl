// rows.wgsl: reads what grad_samples.wgsl wrote.
#import deformable/maps

var<storage, read> rows: array<vec4<f32>>;

fn load_row(sample: u32, quad: u32) -> vec4<f32> {
    return rows[sample * params.maps.quads + quad - params.maps.first_quad];
}
