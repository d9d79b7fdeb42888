// put_winners.wgsl: stores one channel's winner.
#import roi/winner

// `Winners`, a word at a time.
var<storage, read_write> output: array<f32>;

fn put(roi: u32, channel: u32, cell: u32, result: Partial, lane: u32) {
    let at = place_of(taps_of(roi, cell), result.winner[lane]);
    let in_chunk = channel - params.first_channel;
    let word = 8u * cell_quad_at(roi, cell, in_chunk / 4u) + in_chunk % 4u;
    output[word] = at.x;
    output[word + 4u] = at.y;
}
