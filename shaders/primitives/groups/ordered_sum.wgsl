// ordered_sum.wgsl: adds up a group in the order of its entries, so that every run gives the same bits.
//
// The client supplies the types `Sum` and `Context`, and `add_member(sum, context, entry) -> Sum`.
#import primitives/groups/members

// Adds every `step`th of these members to `start`.
fn add_members(start: Sum, context: Context, members: vec2<u32>, step: u32) -> Sum {
    var sum = start;
    for (var at = members.x; at < members.y; at += step) {
        sum = add_member(sum, context, sorted[at]);
    }
    return sum;
}
