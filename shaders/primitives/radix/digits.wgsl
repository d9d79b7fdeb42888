// digits.wgsl: what the kernels of one pass of a radix sort share. An entry is a key and a value.

struct Params {
    entries: u32,
    // The lowest bit of the pass's digit.
    shift: u32,
    // For the scan: 1, and a count for each digit and block.
    segments: u32,
    items: u32,
}

const DIGITS = 256u;
// The entries of one workgroup.
const BLOCK = 2048u;
// Up to so many blocks each add up the counts of all, which saves the two dispatches of a scan.
const FEW_BLOCKS = 128u;

fn count_at(digit: u32, block: u32) -> u32 {
    return select(digit * blocks() + block, block * DIGITS + digit, blocks() <= FEW_BLOCKS);
}

fn digit_of(key: u32) -> u32 {
    return (key >> params.shift) % DIGITS;
}

fn blocks() -> u32 {
    return params.items / DIGITS;
}
