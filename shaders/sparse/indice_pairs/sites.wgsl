// sites.wgsl: the parameters of the kernels that walk the links of voxels.
#import primitives/hash_grid/sites

struct Params {
    grid: HashParams,
    // Further axes have one cell and one tap.
    out_sizes: vec4<u32>,
    kernel: vec4<u32>,
    stride: vec4<u32>,
    padding: vec4<u32>,
    dilation: vec4<u32>,
    // See links.wgsl.
    reach: vec4<u32>,
    tap_step: vec4<u32>,
    site_step: vec4<u32>,
    inverse: vec4<u32>,
    flags: u32,
    steps: u32,
    steps_per_thread: u32,
    first_row: u32,
    // The offsets in the bound part of the table, and the rows in the bound part of the output sites. For a
    // submanifold kernel, `steps` counts those offsets and `offsets` all.
    first_offset: u32,
    offsets: u32,
    first_out_row: u32,
    out_rows: u32,
    out_rows_slot: u32,
    // The entries of a sort, or the end of the rows from `first_row` on.
    count: u32,
    // For a scan.
    segments: u32,
    items: u32,
}

const TRANSPOSED = 1u;
const SKIPS_DUPLICATES = 2u;
const COUNTS_LINKS = 8u;
const CLEARS_TABLE = 16u;
const IS_FIRST_KEY = 32u;

fn has_flag(flag: u32) -> bool {
    return (params.flags & flag) != 0u;
}
