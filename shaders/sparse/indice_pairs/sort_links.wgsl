// sort_links.wgsl: the entries that sort_tiles.wgsl sorts to order the links by one key of their sites.
#import primitives/sort_tiles, sparse/indice_pairs/links, sparse/indice_pairs/sites

var<storage, read> order: array<vec2<u32>>;

fn sort_entry(index: u32) -> vec2<u32> {
    var id = index;
    if !has_flag(IS_FIRST_KEY) {
        id = order[index].y;
    }
    let link = link_with_id(id);
    return vec2(select(NONE, key_of(link.site), link.exists), id);
}
