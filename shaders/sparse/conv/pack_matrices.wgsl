// pack_matrices.wgsl: copies a weight as [Cout / SIDE, offsets, Cin / SIDE, SIDE, SIDE], each matrix in one piece.
#import element/*/store, sparse/common/pass, sparse/conv/pack

override SIDE: u32; // 8, 16

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = global_index(at);
    let matrix = index / (SIDE * SIDE);
    let slices = params.in_channels / SIDE;
    let column = matrix / slices / params.offsets * SIDE + index / SIDE % SIDE;
    if column < params.out_channels {
        let channel = matrix % slices * SIDE + index % SIDE;
        store(index, finite_weight(column, matrix / slices % params.offsets, channel));
    }
}
