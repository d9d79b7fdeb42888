// level.wgsl: reading one level of a proposal network's raw output.
#import element/*/load

struct Params {
    weights: vec4<f32>,
    // The entries of the level's ranking, and each image's share of them, which is whole tiles.
    count: u32,
    stride: u32,
    images: u32,
    level: u32,
    // The cells of the level's map, and the anchors in each.
    cells: u32,
    anchors_in_cell: u32,
    // Each image's candidates, and those of them that this level offers.
    candidates: u32,
    first_offered: u32,
    offered: u32,
    // One for all images, or one for each.
    image_sizes: u32,
    min_size: f32,
    has_score_threshold: u32,
    score_threshold: FloatBits,
    largest_growth: f32,
}

var<storage, read> scores: array<Word>;

// Anchors count along a cell first, and maps have `columns` planes for each of a cell's.
fn element_of(image: u32, anchor: u32, column: u32, columns: u32) -> u32 {
    let plane = (image * params.anchors_in_cell + anchor % params.anchors_in_cell) * columns + column;
    return plane * params.cells + anchor / params.anchors_in_cell;
}

fn score_of(image: u32, anchor: u32) -> u32 {
    let index = element_of(image, anchor, 0u, 1u);
    return bitcast<u32>(widen(scores[word_of(index)], index));
}
