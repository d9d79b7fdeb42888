// key.wgsl: turns a bit for each line into a key of the order, and back.
//
// Sorting by the rare links first leaves the fewest lines in a tile. Scans are mostly flat, so in a 3x3x3 kernel the
// nine lines of the middle plane are the common ones, and go to the lowest bits.

fn swap_planes(bits: u32) -> u32 {
    let difference = (bits ^ (bits >> 9u)) & 0x1ffu;
    return bits ^ difference ^ (difference << 9u);
}
