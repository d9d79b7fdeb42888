// pack_columns.wgsl: copies a weight as f32 [offsets, Cin, quads of columns].
//
// A quad holds the four columns, LANES apart, that one invocation of multiply.wgsl sums. The last tile is padded.
#import sparse/common/pass, sparse/conv/pack

override TILE_COLUMNS: u32; // 16, 64
override LANES = TILE_COLUMNS / 4u;

var<storage, read_write> output: array<f32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = global_index(at);
    let width = ceil_div(params.out_channels, TILE_COLUMNS) * TILE_COLUMNS;
    let offset = index / width / params.in_channels;
    if offset >= params.offsets {
        return;
    }
    let quad = index % width / 4u;
    let column = min((quad / LANES * 4u + index % 4u) * LANES + quad % LANES, params.out_channels - 1u);
    output[index] = finite_weight(column, offset, index / width % params.in_channels);
}
