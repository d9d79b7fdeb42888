// insert.wgsl: checks each voxel and puts it in the hash, where the lowest row of each voxel stays.
#import sparse/indice_pairs/sites

var<storage, read_write> slots: array<atomic<u32>>;
var<storage, read_write> sieve: array<atomic<u32>>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let row = params.first_row + global_index(at);
    if row >= min(params.count, live_rows(params.rows, params.rows_slot)) {
        return;
    }
    let site = site_of(row);
    if !is_in_grid(site) {
        flag_row(params.fault_slot, row);
        return;
    }
    if has_flag(HAS_SIEVE) {
        atomicOr(&sieve[sieve_word(key_of(site))], 1u << (key_of(site) % 32u));
    }
    let hash = hash_of(site);
    let entry = entry_of(hash, row);
    var slot = hash & params.hash_mask;
    for (var probe = 0u; probe < MAX_PROBES; probe++) {
        let attempt = atomicCompareExchangeWeak(&slots[slot], NONE, entry);
        if attempt.exchanged {
            return;
        }
        var other = attempt.old_value;
        if other != NONE && has_tag_of(other, hash) && is_same_site(site_of(other & params.hash_mask), site) {
            // Every row of a voxel but the lowest loses here once.
            if entry < other {
                other = atomicMin(&slots[slot], entry);
            }
            if !has_flag(SKIPS_DUPLICATES) {
                flag_row(params.fault_slot + 1u, max(other, entry) & params.hash_mask);
            }
            return;
        }
        // A weak exchange may fail on an empty slot, which is then tried again.
        slot = (slot + u32(other != NONE)) & params.hash_mask;
    }
    flag_row(params.fault_slot + 2u, row);
}
