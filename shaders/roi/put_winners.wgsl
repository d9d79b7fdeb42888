// put_winners.wgsl: stores where a maximum was found, for the backward pass.
#import roi/pool, roi/reduce_max, roi/tables

// `Winners`, a word at a time.
var<storage, read_write> output: array<f32>;

fn position_of(pair: TapPair, stride: u32) -> f32 {
    return select(f32(pair.offsets.x / stride) + pair.weights.y, NOWHERE, is_off_map(pair));
}

fn put(roi: u32, channel: u32, cell: u32, result: Partial, lane: u32) {
    let winner = result.winner[lane];
    var at = vec2(NOWHERE);
    if winner != NONE {
        let lines = taps_of(roi, cell);
        at.x = position_of(tap_pair(lines.first.x, winner >> 16u), pixel_strides().x);
        at.y = position_of(tap_pair(lines.first.y, winner & 0xffffu), pixel_strides().y);
    }
    let in_chunk = channel - params.first_channel;
    let word = 8u * cell_quad_at(roi, cell, in_chunk / 4u) + in_chunk % 4u;
    output[word] = at.x;
    output[word + 4u] = at.y;
}
