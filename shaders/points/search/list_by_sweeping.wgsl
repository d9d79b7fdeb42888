// list_by_sweeping.wgsl: a workgroup sweeps for one unfinished ask, and merges its invocations' lists.
#import points/search/list, points/search/sweep

var<workgroup> merged_measures: array<atomic<u32>, 32>;
var<workgroup> merged_rows: array<atomic<u32>, 32>;

fn drop_first_if(is_taken: bool) {
    var next = vec2(WORST_MEASURE, NONE);
    for (var step = 1u; step <= QUADS; step++) {
        let measures = measures_in(QUADS - step);
        let rows = listed_rows[QUADS - step];
        listed_measures[QUADS - step] = select(measures, vec4(measures.yzw, next.x), is_taken);
        listed_rows[QUADS - step] = select(rows, vec4(rows.yzw, next.y), is_taken);
        next = vec2(measures.x, rows.x);
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let index = unfinished[FIRST_UNFINISHED + workgroup.x];
    start_list(index, 0u);
    if thread < params.width {
        atomicStore(&merged_measures[thread], NONE);
        atomicStore(&merged_rows[thread], NONE);
        if params.swept > 0u {
            offer(stored(first_place(index) + thread));
        }
    }
    workgroupBarrier();
    sweep(asks[index], thread);

    for (var column = 0u; column < params.width; column++) {
        let first = vec2(measures_in(0u).x, listed_rows[0].x);
        atomicMin(&merged_measures[column], first.x);
        workgroupBarrier();
        if first.x == atomicLoad(&merged_measures[column]) {
            atomicMin(&merged_rows[column], first.y);
        }
        workgroupBarrier();
        drop_first_if(first.y == atomicLoad(&merged_rows[column]));
    }
    if thread < params.width {
        store(first_place(index) + thread, vec2(atomicLoad(&merged_measures[thread]), atomicLoad(&merged_rows[thread])));
    }
}
