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

// Where a quad starts in a sample's upper left cell (x), and the channels that are left in its run (y).
fn place_of_quad(image: u32, channels: vec2<u32>, sample: Sample) -> vec2<u32> {
    return channels + vec2(params.maps.first_element + (image * params.maps.cells + sample.cell) * params.maps.pitch, 0u);
}

// A column for each cell, with zeros for those that are not wanted.
fn load_cells_at(place: vec2<u32>, width: u32, wanted: vec4<bool>) -> mat4x4<f32> {
    let starts = place.x + vec4(0u, 1u, width, width + 1u) * params.maps.pitch;
    return mat4x4(
        load_cell(starts.x, place.y, wanted.x),
        load_cell(starts.y, place.y, wanted.y),
        load_cell(starts.z, place.y, wanted.z),
        load_cell(starts.w, place.y, wanted.w),
    );
}

// `channels` are those of `channels_of`.
fn load_cells(image: u32, channels: vec2<u32>, sample: Sample, wanted: vec4<bool>) -> mat4x4<f32> {
    return load_cells_at(place_of_quad(image, channels, sample), sample.width, wanted);
}
