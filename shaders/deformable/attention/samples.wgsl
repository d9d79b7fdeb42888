// samples.wgsl: the samples of attention, numbered as [image, query, head, level, point].
#import deformable/sample, deformable/table

struct Params {
    maps: MapsParams,
    queries: u32,
    points: u32,
    // The element at which the first image starts in each buffer.
    first_location: u32,
    first_weight: u32,
    first_output: u32,
    first_grad_location: u32,
    first_grad_weight: u32,
}

var<storage, read> locations: array<vec2<u32>>;
var<storage, read> weights: array<f32>;

fn sample_in(level: Level, index: u32) -> Sample {
    let position = fma(tamed(locations[params.first_location / 2u + index]), vec2<f32>(level.size), vec2(-0.5));
    return sample_at(position, level, weights[params.first_weight + index], false);
}

fn level_of(index: u32) -> Level {
    return level_at(index % params.maps.row_samples / params.points);
}

fn numbered_sample(index: u32) -> Sample {
    return sample_in(level_of(index), index);
}

// A sample's image and head, as one number.
fn map_of(index: u32) -> u32 {
    let row = index / params.maps.row_samples;
    return row / (params.queries * params.maps.heads) * params.maps.heads + row % params.maps.heads;
}
