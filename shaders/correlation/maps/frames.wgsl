// frames.wgsl: the parameters of the kernels that work on a run of frames.

struct Params {
    frames: u32,
    // The first frame's place in each buffer.
    first_map: u32,
    first_pooled: u32,
    first_packed: u32,
    plane_width: u32,
    plane_height: u32,
    cells: u32,
    depth: u32,
    // The level to pool, or the number of levels to unpack.
    level: u32,
    // Packed frames are f32 [cells, quads, 4]: the channels from `first_channel` on, padded with zeros.
    first_channel: u32,
    quads: u32,
    scale: f32,
}

struct Share {
    frame: u32,
    cell: u32,
    quad: u32,
}

// Shares out the quads of `cells` cells of each frame. Neighbouring invocations take 8 cells by 4 quads, so that
// both the planar and the packed side move whole sectors.
fn share_of(index: u32, cells: u32) -> Share {
    let across = ceil_div(params.quads, 4u);
    let down = ceil_div(cells, 8u);
    let block = index / 32u;
    return Share(block / across / down, block / across % down * 8u + index % 8u, block % across * 4u + index / 8u % 4u);
}
