// put_winner_quads.wgsl: stores the winners of pool_pixels.wgsl, whose order is theirs.
#import roi/pool_pixels, roi/winner

var<storage, read_write> output: array<Winners>;

fn keep(corner: Corner, lane: u32, cell: u32, result: Partial) {
    let lines = taps_of(corner.roi, corner.cell + cell);
    let places = transpose(mat4x2(
        place_of(lines, result.winner.x),
        place_of(lines, result.winner.y),
        place_of(lines, result.winner.z),
        place_of(lines, result.winner.w),
    ));
    output[cell_quad_at(corner.roi, corner.cell + cell, corner.channel / 4u + lane)] = Winners(places[0], places[1]);
}

fn flush(corner: Corner, thread: u32) {}
