// find.wgsl: looks cells up in the hash.
#import primitives/hash_grid/sites

var<storage, read> slots: array<u32>;

// The first row of a voxel, or NONE.
fn find_row(site: Site) -> u32 {
    let hash = hash_of(site);
    for (var probe = 0u; probe < MAX_PROBES; probe++) {
        var entry = slots[(hash + probe) & params.grid.mask];
        // Other tags are passed in a loop of their own, so that invocations then compare their voxels together.
        while entry != NONE && !has_tag_of(entry, hash) && probe < MAX_PROBES {
            probe++;
            entry = slots[(hash + probe) & params.grid.mask];
        }
        if entry == NONE {
            break;
        }
        if is_same_site(site_of(entry & params.grid.mask), site) {
            return entry & params.grid.mask;
        }
    }
    return NONE;
}
