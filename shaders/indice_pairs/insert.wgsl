// insert.wgsl: checks each voxel and puts it in the hash, where the lowest row of each voxel stays.

@group(0) @binding(3) var<storage, read_write> slots: array<atomic<u32>>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let row = global_index(at);
    if row >= live_rows(params.rows, params.rows_slot) {
        return;
    }
    let site = site_of(row);
    if !is_in_grid(site) {
        flag_row(params.fault_slot, row);
        return;
    }
    let hash = hash_of(site);
    let entry = tag_of(hash) | row;
    var slot = hash & params.hash_mask & ~3u;
    for (var probe = 0u; probe < MAX_PROBES; probe++) {
        let attempt = atomicCompareExchangeWeak(&slots[slot], NONE, entry);
        if attempt.exchanged {
            return;
        }
        if holds(attempt.old_value, hash, site) {
            // Every row of a voxel but the lowest loses here once.
            let loser = max(atomicMin(&slots[slot], entry), entry) & params.hash_mask;
            if !has_flag(SKIPS_DUPLICATES) {
                flag_row(params.fault_slot + 1u, loser);
            }
            return;
        }
        // A weak exchange may fail on an empty slot, which is then tried again.
        slot = (slot + u32(attempt.old_value != NONE)) & params.hash_mask;
    }
    flag_row(params.fault_slot + 2u, row);
}
