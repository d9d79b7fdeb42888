// distances.wgsl: what list.wgsl needs of a search for the nearest points. The measure is the square distance.
#import common/exact

override QUADS: u32; // 1, 4

const WORST_MEASURE = INFINITY;

var<storage, read_write> square_distances: array<u32>;

fn stored_measure(at: u32) -> u32 {
    return square_distances[at];
}

fn store_measure(at: u32, measure: u32) {
    square_distances[at] = measure;
}
