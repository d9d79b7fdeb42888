// order.wgsl: a counting sort that brings rows with like sets of links together, within each chunk of rows.
//
// An entry of the order is a row's absences, with a bit set for each line in which it has no link, and the row. Rows
// of one bin come in no fixed order. No sum depends on which rows share its tile, so results still repeat.

struct Params {
    rows: u32,
    rows_slot: u32,
    offsets: u32,
    chunk_bits: u32,
    line_length: u32,
    // The lines in the bound part of the table.
    first_line: u32,
    end_line: u32,
    // For a scan.
    segments: u32,
    items: u32,
}

const KEY_BITS = 15u;

// A larger kernel keeps a bit for each line of the middle third of 27, and one for each three other lines. The very
// middle, which a submanifold kernel always links, gives way to a bit that tells those three apart.
fn key_of(absences: u32) -> u32 {
    if params.offsets <= KEY_BITS {
        return absences & ((1u << KEY_BITS) - 1u);
    }
    let threes = absences & (absences >> 1u) & (absences >> 2u);
    let outer = (threes & 0x49u) | ((threes >> 9u) & 0x9200u);
    let packed = (outer & 1u) | ((outer >> 2u) & 2u) | ((outer >> 4u) & 4u) | ((outer >> 6u) & 8u)
        | ((outer >> 8u) & 16u) | ((outer >> 10u) & 32u);
    const FIRST_OF_THREES = 0x1240049u;
    let lacks_firsts = (absences & FIRST_OF_THREES) == FIRST_OF_THREES;
    return (packed << 9u) | ((absences >> 9u) & 0x1efu) | (u32(lacks_firsts) << 4u);
}

fn bin_of(row: u32, absences: u32) -> u32 {
    return ((row >> params.chunk_bits) << KEY_BITS) | key_of(absences);
}
