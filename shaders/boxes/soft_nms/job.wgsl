// job.wgsl: the parameters of Soft-NMS's kernels.

struct Params {
    count: u32,
    rows_slot: u32,
    has_groups: u32,
    is_gaussian: u32,
    iou_threshold: FloatBits,
    sigma: FloatBits,
    min_score: FloatBits,
    offset: FloatBits,
    // The places in which one workgroup's groups start.
    span: u32,
    // The largest power of two up to `count`.
    longest_step: u32,
    // Of the dispatches that pick.
    is_first: u32,
    rounds: u32,
    picked_slot: u32,
}

fn is_live(row: u32) -> bool {
    return row < live_rows(params.count, params.rows_slot);
}
