// members.wgsl: the parameters of the kernels that follow or replace a search.

struct Params {
    grid: vec3<u32>,
    count_slot: u32,
    // The pairs that were found: those of this dispatch end at `count`.
    first: u32,
    count: u32,
    // For the scan of every pair.
    clouds: u32,
    segments: u32,
    items: u32,
}
