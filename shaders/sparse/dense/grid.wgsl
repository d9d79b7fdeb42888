// grid.wgsl: the parameters of the kernels between sparse rows and a dense [batch, channels, ...axes] tensor.

struct Params {
    sizes: vec4<u32>,
    axes: u32,
    // In one channel of one grid.
    cells: u32,
    channels: u32,
    // The bound part of the dense tensor.
    first_element: u32,
    elements: u32,
    rows: u32,
    rows_slot: u32,
    // The bound part of the features.
    first_row: u32,
    end_row: u32,
    has_first_rows: u32,
    is_to_dense: u32,
    // For a scan.
    segments: u32,
    items: u32,
}
