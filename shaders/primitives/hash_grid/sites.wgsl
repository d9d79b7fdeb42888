// sites.wgsl: a hash from the cells of a batch of grids to the first row of `coords` in each. A kernel that imports
// it has `grid: HashParams` in its parameters.
//
// The hash probes linearly, and is at most half full. A slot holds NONE, or a row in its low bits and more bits of
// the voxel's hash above them, so that most mismatches need no look at the voxel.
//
// Most cells around a voxel are empty, so a search for neighbours first asks a sieve: a bitmap, eight bits to a slot,
// in which each voxel sets the bit of its key. The key is linear, so a neighbour's is one addition away.

struct HashParams {
    // Further axes have one cell.
    sizes: vec4<u32>,
    // A site's key is its coordinates times these.
    key_weights: vec4<u32>,
    key_batch_weight: u32,
    batch_size: u32,
    rows: u32,
    rows_slot: u32,
    axes: u32,
    seed: u32,
    mask: u32,
    has_sieve: u32,
}

// Kernels that are slow to compile leave this at 0, so that one variant serves every number of axes.
override AXES: u32 = 0u; // 1, 4

fn axes() -> u32 {
    return select(AXES, params.grid.axes, AXES == 0u);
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
    return site.batch < params.grid.batch_size && all(site.at < params.grid.sizes);
}

fn is_same_site(a: Site, b: Site) -> bool {
    return (a.batch == b.batch) & all(a.at == b.at);
}

fn key_of(site: Site) -> u32 {
    return site.batch * params.grid.key_batch_weight + dot(site.at, params.grid.key_weights);
}

// The word of the sieve that holds a key's bit.
fn sieve_word(key: u32) -> u32 {
    return (key / 32u) & (params.grid.mask / 4u);
}

fn stir(hash: u32, value: u32) -> u32 {
    let mixed = (hash + value) * 0x9e3779b1u;
    return mixed ^ (mixed >> 15u);
}

fn hash_of(site: Site) -> u32 {
    var hash = stir(stir(params.grid.seed, site.batch), site.at.x);
    if axes() > 1u { hash = stir(hash, site.at.y); }
    if axes() > 2u { hash = stir(hash, site.at.z); }
    if axes() > 3u { hash = stir(hash, site.at.w); }
    return stir(hash, 0u);
}

// There are at least twice as many slots as rows, so a row fits under the mask and no entry equals NONE.
fn entry_of(hash: u32, row: u32) -> u32 {
    return (hash & ~params.grid.mask) | row;
}

fn has_tag_of(entry: u32, hash: u32) -> bool {
    return (entry ^ hash) <= params.grid.mask;
}
