// count_large.wgsl: sizes the indirect dispatch of pool_large.wgsl. Usually no ROI is large, and nothing runs.
#import roi/tables

var<storage, read_write> workgroup_counts: array<u32>;

@compute @workgroup_size(1)
fn main() {
    let outputs = params.rows * params.columns * (params.end_channel - params.first_channel);
    let folds = ceil_div(outputs, 65535u);
    workgroup_counts[0] = ceil_div(outputs, folds);
    workgroup_counts[1] = folds;
    workgroup_counts[2] = atomicLoad(&report[params.large_slot]);
}
