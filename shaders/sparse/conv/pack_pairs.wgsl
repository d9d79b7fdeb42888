// pack_pairs.wgsl: copies a weight as f32 [tiles of 64 columns, offsets, Cin / 2, 32, 2 channels, 2 columns].
//
// The two columns are 32 apart: those that one invocation of multiply_rows.wgsl sums. The last tile is padded.
#import sparse/common/pass, sparse/conv/pack

var<storage, read_write> output: array<f32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = global_index(at);
    let term = index / 128u * 2u + index / 2u % 2u;
    let line = term / params.in_channels;
    let left = line / params.offsets * 64u;
    if left < params.out_channels {
        let column = min(left + index % 2u * 32u + index / 4u % 32u, params.out_channels - 1u);
        output[index] = finite_weight(column, line % params.offsets, term % params.in_channels);
    }
}
