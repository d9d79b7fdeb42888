// emit.wgsl: an invocation writes one pick.
#import boxes/soft_nms/job

var<storage, read> sorted: array<vec2<u32>>;
var<storage, read> standing: array<vec2<u32>>;
var<storage, read_write> keep: array<u32>;
var<storage, read_write> kept_scores: array<u32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let place = global_index(at);
    if place < live_rows(params.count, params.picked_slot) {
        keep[place] = sorted[place].y;
        kept_scores[place] = standing[sorted[place].y].x;
    }
}
