// table.wgsl: reads what levels.wgsl wrote.
#import deformable/maps

var<storage, read> levels: array<vec4<u32>>;

fn level_at(index: u32) -> Level {
    let entry = levels[index];
    return Level(entry.xy, entry.z);
}
