// pool.wgsl: makes one level of each frame from the level before. An invocation averages one block of 2 by 2.
#import common/raw_floats, correlation/maps/frames, correlation/maps/levels

var<storage, read> maps: array<u32>;
var<storage, read_write> pooled: array<f32>;

fn map_at(index: u32) -> f32 {
    return float_in(maps[word_at(index, HALF)], index, HALF);
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let level = params.level;
    let plane = global_index(at) / plane_cells(level);
    let cell = global_index(at) % plane_cells(level);
    if plane >= params.frames * params.depth {
        return;
    }
    let width = plane_size(level - 1u).x;
    let block = plane * channel_stride(level - 1u) + 2u * (cell / (width / 2u) * width + cell % (width / 2u));
    var four: vec4<f32>;
    if level == 1u {
        let top = plane_start(params.first_map, 0u) + block;
        four = vec4(map_at(top), map_at(top + 1u), map_at(top + width), map_at(top + width + 1u));
    } else {
        let top = plane_start(params.first_pooled, level - 1u) + block;
        four = vec4(pooled[top], pooled[top + 1u], pooled[top + width], pooled[top + width + 1u]);
    }
    pooled[plane_start(params.first_pooled, level) + plane * channel_stride(level) + cell] = dot(four, vec4(0.25));
}
