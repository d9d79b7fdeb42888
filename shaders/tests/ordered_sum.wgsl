// ordered_sum.wgsl: the simplest client of an ordered sum. An invocation takes one group.
#import primitives/groups/ordered_sum

struct Params {
    groups: u32,
    groups_slot: u32,
}

var<storage, read_write> sums: array<u32>;

alias Sum = u32;
alias Context = u32;

// Any other order would give another answer.
fn add_member(sum: Sum, factor: Context, entry: vec2<u32>) -> Sum {
    return factor * sum + entry.y + 1u;
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let group = global_index(at);
    if group < live_rows(params.groups, params.groups_slot) {
        sums[group] = add_members(0u, 31u, members_of(group, 1u), 1u);
    }
}
