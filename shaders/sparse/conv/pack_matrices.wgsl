// pack_matrices.wgsl: copies a weight as [Cout / SIDE, offsets, Cin / SIDE, SIDE, SIDE], each matrix in one piece.
#import matrices/*, sparse/common/pass, sparse/conv/pack

var<storage, read_write> packed: array<f16>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = global_index(at);
    let matrix = index / (SIDE * SIDE);
    let slices = params.in_channels / SIDE;
    let column = matrix / slices / params.offsets * SIDE + index / SIDE % SIDE;
    if column < params.out_channels {
        let channel = matrix % slices * SIDE + index % SIDE;
        packed[index] = f16(finite_weight(column, matrix / slices % params.offsets, channel, 65504.0));
    }
}
