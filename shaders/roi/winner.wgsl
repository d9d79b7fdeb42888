// winner.wgsl: where a maximum was found, for the backward pass.
#import roi/pool, roi/reduce_max, roi/tables

fn position_of(pair: TapPair, stride: u32) -> f32 {
    return select(f32(pair.offsets.x / stride) + pair.weights.y, NOWHERE, is_off_map(pair));
}

// Its y, and then its x.
fn place_of(lines: CellTaps, winner: u32) -> vec2<f32> {
    var at = vec2(NOWHERE);
    if winner != NONE {
        at.x = position_of(tap_pair(lines.first.x, winner >> 16u), pixel_strides().x);
        at.y = position_of(tap_pair(lines.first.y, winner & 0xffffu), pixel_strides().y);
    }
    return at;
}
