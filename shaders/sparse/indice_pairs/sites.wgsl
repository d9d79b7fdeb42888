// sites.wgsl: the parameters of the kernels that read voxels, and the layout of the voxels' hash.
//
// The hash probes linearly, and is at most half full. A slot holds NONE, or a row in its low bits and more bits of
// the voxel's hash above them, so that most mismatches need no look at the voxel.
//
// Most cells around a voxel are empty, so a submanifold kernel first asks a sieve: a bitmap, eight bits to a slot, in
// which each voxel sets the bit of its key. The key is linear, so a neighbour's is one addition away.

struct Params {
    // Further axes have one cell and one tap.
    sizes: vec4<u32>,
    out_sizes: vec4<u32>,
    kernel: vec4<u32>,
    stride: vec4<u32>,
    padding: vec4<u32>,
    dilation: vec4<u32>,
    // See links.wgsl.
    reach: vec4<u32>,
    tap_step: vec4<u32>,
    site_step: vec4<u32>,
    inverse: vec4<u32>,
    // A site's key is its coordinates times these.
    key_weights: vec4<u32>,
    key_batch_weight: u32,
    batch_size: u32,
    rows: u32,
    rows_slot: u32,
    axes: u32,
    flags: u32,
    hash_seed: u32,
    hash_mask: u32,
    // Three words: for a voxel outside the grid, a duplicate, and a crowded hash.
    fault_slot: u32,
    steps: u32,
    steps_per_thread: u32,
    first_row: u32,
    // The offsets in the bound part of the table, and the rows in the bound part of the output sites. For a
    // submanifold kernel, `steps` counts those offsets and `offsets` all.
    first_offset: u32,
    offsets: u32,
    first_out_row: u32,
    out_rows: u32,
    out_rows_slot: u32,
    // The entries of a sort, or the end of the rows from `first_row` on.
    count: u32,
    // For a scan.
    segments: u32,
    items: u32,
}

const TRANSPOSED = 1u;
const SKIPS_DUPLICATES = 2u;
const HAS_SIEVE = 4u;
const COUNTS_LINKS = 8u;
const CLEARS_TABLE = 16u;
const IS_FIRST_KEY = 32u;

fn has_flag(flag: u32) -> bool {
    return (params.flags & flag) != 0u;
}

// Kernels that are slow to compile leave this at 0, so that one variant serves every number of axes.
override AXES: u32 = 0u; // 1, 4

fn axes() -> u32 {
    return select(AXES, params.axes, AXES == 0u);
}

// No voxel lies further than this from its first slot. Chance never comes near it; if it did, the call would fail.
const MAX_PROBES = 1024u;

var<storage, read> coords: array<u32>;

struct Site {
    batch: u32,
    // A negative coordinate is a huge one here, and so outside every grid.
    at: vec4<u32>,
}

fn site_of(row: u32) -> Site {
    let start = row * (axes() + 1u);
    var site = Site(coords[start], vec4(coords[start + 1u], 0u, 0u, 0u));
    if axes() > 1u { site.at.y = coords[start + 2u]; }
    if axes() > 2u { site.at.z = coords[start + 3u]; }
    if axes() > 3u { site.at.w = coords[start + 4u]; }
    return site;
}

fn is_in_grid(site: Site) -> bool {
    return site.batch < params.batch_size && all(site.at < params.sizes);
}

fn is_same_site(a: Site, b: Site) -> bool {
    return (a.batch == b.batch) & all(a.at == b.at);
}

fn key_of(site: Site) -> u32 {
    return site.batch * params.key_batch_weight + dot(site.at, params.key_weights);
}

// The word of the sieve that holds a key's bit.
fn sieve_word(key: u32) -> u32 {
    return (key / 32u) & (params.hash_mask / 4u);
}

fn stir(hash: u32, value: u32) -> u32 {
    let mixed = (hash + value) * 0x9e3779b1u;
    return mixed ^ (mixed >> 15u);
}

fn hash_of(site: Site) -> u32 {
    var hash = stir(stir(params.hash_seed, site.batch), site.at.x);
    if axes() > 1u { hash = stir(hash, site.at.y); }
    if axes() > 2u { hash = stir(hash, site.at.z); }
    if axes() > 3u { hash = stir(hash, site.at.w); }
    return stir(hash, 0u);
}

// There are at least twice as many slots as rows, so a row fits under the mask and no entry equals NONE.
fn entry_of(hash: u32, row: u32) -> u32 {
    return (hash & ~params.hash_mask) | row;
}

fn has_tag_of(entry: u32, hash: u32) -> bool {
    return (entry ^ hash) <= params.hash_mask;
}
