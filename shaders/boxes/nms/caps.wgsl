// caps.wgsl: what the kernels share that cap each group's share of a list of boxes in rank order.
//
// A stable sort by group lines each group up in rank order. A box is then past the cap if the entry `cap` places before
// it has the same group.

struct Params {
    // The room in the list, and where its length is counted.
    count: u32,
    rows_slot: u32,
    // The words of one entry of the list. The last of them is the box's row.
    entry_words: u32,
    has_groups: u32,
    cap: u32,
    max_output: u32,
    output_slot: u32,
    segments: u32,
    items: u32,
}

var<storage, read> list: array<u32>;

fn is_listed(index: u32) -> bool {
    return index < live_rows(params.count, params.rows_slot);
}

fn listed_row(index: u32) -> u32 {
    return list[(index + 1u) * params.entry_words - 1u];
}
