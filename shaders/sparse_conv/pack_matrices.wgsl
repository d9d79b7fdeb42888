// pack_matrices.wgsl: copies a weight as [Cout / SIDE, offsets, Cin / SIDE, SIDE, SIDE], so that each matrix lies in one
// piece, and makes it finite: see tile.wgsl. An invocation copies four input channels.

@group(0) @binding(2) var<storage, read> weight: array<Quad>;
@group(0) @binding(3) var<storage, read_write> packed: array<Quad>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = global_index(at);
    let matrix = 4u * index / (SIDE * SIDE);
    let slices = params.in_channels / SIDE;
    let column = matrix / slices / params.offsets * SIDE + 4u * index / SIDE % SIDE;
    if column >= params.out_channels {
        return;
    }
    let offset = matrix / slices % params.offsets;
    let channel = matrix % slices * SIDE + 4u * index % SIDE;
    let quad = weight[(column * params.weight_column_step + offset * params.weight_offset_step + channel) / 4u];
    let exponents = bitcast<vec4<u32>>(widen_quad(quad)) & vec4(0x7f800000u);
    packed[index] = select(quad, Quad(65504.0), exponents == vec4(0x7f800000u));
}
