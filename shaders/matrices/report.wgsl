// report.wgsl: takes the place of common/report.wgsl beside cooperative matrices.
//
// They bring Vulkan's memory model, in which an atomic on a buffer needs a capability that naga does not declare.

@group(0) @binding(1) var<storage, read_write> report: array<u32>;

fn reported(slot: u32) -> u32 {
    return report[slot];
}
