// cells.wgsl: loads four channels of a sample's cells.
#import common/quads, deformable/sample

var<storage, read> maps: array<Quad>;

fn load_cell(start: u32, count: u32, is_wanted: bool) -> vec4<f32> {
    var quad = vec4(0.0);
    if is_wanted {
        let at = quads_around(start, count);
        quad = join_quads(maps[at.x], maps[at.y], start, count);
    }
    return quad;
}

// A column for each cell, with zeros for those that are not wanted. `channels` are those of `channels_of`.
fn load_cells(image: u32, channels: vec2<u32>, sample: Sample, wanted: vec4<bool>) -> mat4x4<f32> {
    let pitch = params.maps.pitch;
    let upper = params.maps.first_element + (image * params.maps.cells + sample.cell) * pitch + channels.x;
    let lower = upper + sample.width * pitch;
    return mat4x4(
        load_cell(upper, channels.y, wanted.x),
        load_cell(upper + pitch, channels.y, wanted.y),
        load_cell(lower, channels.y, wanted.z),
        load_cell(lower + pitch, channels.y, wanted.w),
    );
}
