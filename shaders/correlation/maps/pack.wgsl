// pack.wgsl: copies frames, with all their levels, to where each cell's channels lie side by side.
#import common/raw_floats, correlation/maps/frames, correlation/maps/levels

var<storage, read> maps: array<u32>;
var<storage, read> pooled: array<f32>;
var<storage, read_write> packed: array<vec4<f32>>;

fn feature(share: Share, channel: u32) -> f32 {
    if channel >= params.depth {
        return 0.0;
    }
    if share.cell < plane_cells(0u) {
        let index = ((params.first_map + share.frame) * params.depth + channel) * channel_stride(0u) + share.cell;
        return float_in(maps[word_at(index, HALF)], index, HALF);
    }
    let plane = (params.first_pooled + share.frame) * params.depth + channel;
    return pooled[plane * channel_stride(1u) + share.cell - plane_cells(0u)];
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let share = share_of(global_index(at), params.cells);
    if share.frame < params.frames && share.cell < params.cells && share.quad < params.quads {
        let first = params.first_channel + 4u * share.quad;
        packed[((params.first_packed + share.frame) * params.cells + share.cell) * params.quads + share.quad] = vec4(
            feature(share, first),
            feature(share, first + 1u),
            feature(share, first + 2u),
            feature(share, first + 3u),
        );
    }
}
