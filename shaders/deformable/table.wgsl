// table.wgsl: the levels. The first four are among the parameters, and levels.wgsl writes any others.
#import deformable/maps

var<storage, read> levels: array<vec4<u32>>;

fn level_at(index: u32) -> Level {
    if index < 4u {
        let first = params.maps.first_levels;
        return Level(vec2(first.widths[index], first.heights[index]), first.first_cells[index]);
    }
    let entry = levels[index];
    return Level(entry.xy, entry.z);
}
