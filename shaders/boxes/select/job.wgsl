// job.wgsl: what the kernels share that choose among each image's candidates.
#import boxes/select/candidate

struct Params {
    // The entries of the ranking, and each image's share of them, which is whole tiles.
    count: u32,
    stride: u32,
    images: u32,
    // In each image.
    candidates: u32,
    max_output: u32,
    iou_threshold: FloatBits,
    // Always 0.
    offset: FloatBits,
    first_tile: u32,
    end_tile: u32,
    total_slot: u32,
}

var<storage, read> candidates: array<Candidate>;
