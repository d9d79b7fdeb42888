// neighbours.wgsl: fills the table of a submanifold kernel, whose steps are its offsets.
//
// A workgroup takes THREADS rows and LINES offsets. Few cells pass the sieve, so those that do are queued and shared
// out, and no invocation idles while another searches the hash. With COUNTS_LINKS it also sums the blocks of a scan.

const LINES = 9u;

@group(0) @binding(4) var<storage, read> sieve: array<u32>;
@group(0) @binding(5) var<storage, read_write> table: array<u32>;
@group(0) @binding(6) var<storage, read_write> block_totals: array<atomic<u32>>;

// What each offset adds to a site, and to its key.
var<workgroup> shifts: array<vec4<u32>, LINES>;
var<workgroup> key_shifts: array<u32, LINES>;
// A cell to look up, as `row * 16 + line`, and then the row that it holds.
var<workgroup> queue: array<u32, LINES * THREADS>;
var<workgroup> queued: atomic<u32>;
var<workgroup> link_counts: array<atomic<u32>, LINES>;

// A bit for each of the offsets at which a site may have a neighbour.
fn sift(site: Site) -> u32 {
    if !has_flag(HAS_SIEVE) {
        return NONE;
    }
    var passed = 0u;
    for (var line = 0u; line < LINES; line++) {
        let key = key_of(site) + key_shifts[line];
        passed |= ((sieve[sieve_word(key)] >> (key % 32u)) & 1u) << line;
    }
    return passed;
}

// A cell outside the grid is not in the hash, so it needs no test of its own.
fn look_up(row: u32, line: u32) -> u32 {
    var neighbour = row;
    if any(shifts[line] != vec4(0u)) {
        let site = site_of(row);
        neighbour = find_row(Site(site.batch, site.at + shifts[line]));
    }
    if has_flag(COUNTS_LINKS) && neighbour != NONE {
        atomicAdd(&link_counts[line], 1u);
    }
    return neighbour;
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let share = share_of(at);
    let lines = min(LINES, params.steps - share.first);
    let is_row = share.row < params.count;
    if at.thread < LINES {
        let shift = params.padding + split_step(params.first_offset + share.first + at.thread) * params.site_step;
        shifts[at.thread] = shift;
        key_shifts[at.thread] = dot(shift, params.key_weights);
        atomicStore(&link_counts[at.thread], 0u);
        atomicStore(&queued, 0u);
    }
    let site = site_of(min(share.row, params.rows - 1u));
    let is_linked = is_row && share.row < live_rows(params.rows, params.rows_slot) && has_links(share.row, site);
    workgroupBarrier();

    let passed = sift(site) & select(0u, (1u << lines) - 1u, is_linked);
    let start = atomicAdd(&queued, countOneBits(passed));
    var place = start;
    for (var rest = passed; rest != 0u; rest &= rest - 1u) {
        queue[place] = share.row * 16u + firstTrailingBit(rest);
        place++;
    }
    workgroupBarrier();
    let length = atomicLoad(&queued);
    for (var item = at.thread; item < length; item += THREADS) {
        queue[item] = look_up(queue[item] / 16u, queue[item] % 16u);
    }
    workgroupBarrier();

    if !is_row {
        return;
    }
    place = start;
    for (var line = 0u; line < LINES; line++) {
        var neighbour = NONE;
        if ((passed >> line) & 1u) != 0u {
            neighbour = queue[place];
            place++;
        }
        if line < lines {
            table[(share.first + line) * params.rows + share.row] = neighbour;
        }
    }
    if has_flag(COUNTS_LINKS) && at.thread == 0u {
        let blocks = ceil_div(params.rows, SCAN_BLOCK);
        for (var line = 0u; line < lines; line++) {
            let total = &block_totals[(share.first + line) * blocks + share.row / SCAN_BLOCK];
            atomicAdd(total, atomicLoad(&link_counts[line]));
        }
    }
}
