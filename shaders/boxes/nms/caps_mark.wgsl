// caps_mark.wgsl: sets, by row, whether each listed box is within its group's cap.
#import boxes/nms/caps

var<storage, read> by_group: array<vec2<u32>>;
var<storage, read_write> is_allowed: array<u32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let place = global_index(at);
    if is_listed(place) {
        let entry = by_group[place];
        is_allowed[listed_row(entry.y)] = u32(place < params.cap || by_group[place - params.cap].x != entry.x);
    }
}
