// head.wgsl: reading a one-stage detector's raw output.
#import element/*/load

struct Params {
    // The images in the bound part.
    first_image: u32,
    images: u32,
    anchors: u32,
    classes: u32,
    masks: u32,
    // The distances between elements.
    anchor_step: u32,
    channel_step: u32,
    score_threshold: FloatBits,
    is_by_class: u32,
    // The room for detections, and where they are counted.
    rows: u32,
    rows_slot: u32,
}

var<storage, read> head: array<Word>;

// `candidate` counts from the first of the bound part.
fn channel_of(candidate: u32, channel: u32) -> u32 {
    let image = candidate / params.anchors * params.anchors * (4u + params.classes + params.masks);
    let index = image + candidate % params.anchors * params.anchor_step + channel * params.channel_step;
    return bitcast<u32>(widen(head[word_of(index)], index));
}
