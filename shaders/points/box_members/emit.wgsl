// emit.wgsl: writes the members, from the sorted pairs of a box and a point.
#import points/box_members/put

var<storage, read> pairs: array<vec2<u32>>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = params.first + global_index(at);
    if index < live_rows(params.count, params.count_slot) {
        put_member(global_index(at), pairs[index].x, pairs[index].y);
    }
}
