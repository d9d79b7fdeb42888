// sort_links.wgsl: the entries that sort_tiles.wgsl sorts to order the links by one key of their sites.

@group(0) @binding(4) var<storage, read> order: array<vec2<u32>>;
@group(0) @binding(5) var<storage, read_write> sorted: array<vec2<u32>>;

fn sort_entry(index: u32) -> vec2<u32> {
    var id = index;
    if !has_flag(IS_FIRST_KEY) {
        id = order[index].y;
    }
    let link = link_with_id(id);
    return vec2(select(NONE, key_of(link.site), link.exists), id);
}
