// collect_by_sweeping.wgsl: a workgroup sweeps for one unfinished point.
#import points/box_members/collect, points/search/sweep

fn offer(key: vec2<u32>) {
    if !has_failed() {
        keep(reserve(1u), key.y);
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let index = unfinished[FIRST_UNFINISHED + workgroup.x];
    own_point = params.first_query + index;
    if !has_failed() {
        sweep(asks[index], thread);
    }
}
