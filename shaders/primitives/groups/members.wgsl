// members.wgsl: reads entries that are grouped by key. An entry is a key and a value.

var<storage, read> sorted: array<vec2<u32>>;
var<storage, read> starts: array<u32>;

// The first and the end of the places in `sorted` of `count` groups from `group` on.
fn members_of(group: u32, count: u32) -> vec2<u32> {
    return vec2(starts[group], starts[group + count]);
}
