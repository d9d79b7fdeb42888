// pack_columns.wgsl: copies a weight as f32 [offsets, Cin, quads of columns], and makes it finite: see tile.wgsl.
//
// A quad holds the four columns, LANES apart, that one invocation of multiply.wgsl sums. The last tile is padded.

override LANES: u32;
override TILE_COLUMNS: u32;

@group(0) @binding(2) var<storage, read> weight: array<Word>;
@group(0) @binding(3) var<storage, read_write> packed: array<f32>;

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
    let element = column * params.weight_column_step + offset * params.weight_offset_step + index / width % params.in_channels;
    let value = widen(weight[word_of(element)], element);
    packed[index] = select(3.4028234e38, value, is_finite(bitcast<u32>(value)));
}
