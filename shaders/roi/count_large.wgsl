// count_large.wgsl: sizes the indirect dispatch of pool_large.wgsl. Usually no ROI is large, and nothing runs.

@group(0) @binding(2) var<storage, read_write> workgroup_counts: array<u32>;

@compute @workgroup_size(1)
fn main() {
    workgroup_counts[0] = min(params.rows * params.columns - params.first_cell, 65535u);
    workgroup_counts[1] = min(params.channels - params.first_channel, 65535u);
    workgroup_counts[2] = atomicLoad(&report[params.large_slot]);
}
