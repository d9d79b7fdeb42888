// lists.wgsl: a scan's client. It compacts each offset's row of the table into that offset's two lists.

struct Params {
    // The offsets in the bound part of the table, and the input rows.
    segments: u32,
    items: u32,
    first_offset: u32,
    offsets: u32,
    // The lists (side * offsets + offset) that the bound part of `pairs` holds.
    first_list: u32,
    lists: u32,
}

var<storage, read> table: array<u32>;
var<storage, read_write> pairs: array<u32>;
var<storage, read_write> pair_counts: array<u32>;

fn scan_item(segment: u32, item: u32) -> u32 {
    return u32(table[segment * params.items + item] != NONE);
}

fn put_pair(segment: u32, place: u32, pair: vec2<u32>) {
    let lists = params.first_offset + segment + vec2(0u, params.offsets) - params.first_list;
    if lists.x < params.lists {
        pairs[lists.x * params.items + place] = pair.x;
    }
    if lists.y < params.lists {
        pairs[lists.y * params.items + place] = pair.y;
    }
}

fn scan_emit(segment: u32, item: u32, value: u32, before: u32, total: u32) {
    if value != 0u {
        put_pair(segment, before, vec2(item, table[segment * params.items + item]));
    }
    if item >= total {
        put_pair(segment, item, vec2(NONE));
    }
    if item == 0u {
        pair_counts[params.first_offset + segment] = total;
    }
}
