// describe.wgsl: an invocation gives one detection its class, and its box in the picture.
#import boxes/select/candidate, common/exact

struct Params {
    anchors: u32,
    // None, one for all images, or one for each.
    letterboxes: u32,
    rows: u32,
    rows_slot: u32,
}

var<storage, read> candidates: array<Candidate>;
var<storage, read> picks: array<u32>;
// Rows of scale, left, top, width and height.
var<storage, read> letterboxes: array<u32>;
var<storage, read_write> boxes: array<u32>;
var<storage, read_write> classes: array<u32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let row = global_index(at);
    if row >= live_rows(params.rows, params.rows_slot) {
        return;
    }
    let candidate = candidates[picks[row]];
    classes[row] = candidate.label;
    for (var side = 0u; side < 4u; side++) {
        var value = candidate.corners[side];
        if params.letterboxes != 0u && !is_nan(value) {
            let start = 5u * (picks[row] / params.anchors % params.letterboxes);
            value = exact_div(exact_sub(value, letterboxes[start + 1u + side % 2u]), letterboxes[start]);
            value = exact_min(exact_max(value, 0u), letterboxes[start + 3u + side % 2u]);
        }
        boxes[4u * row + side] = value;
    }
}
