// links.wgsl: goes through the links of an input voxel, and finds voxels in the hash.
//
// Along an axis, the taps that meet the stride are every `tap_step`th from a first one, and the output positions
// that they reach are `site_step` apart. So a voxel has at most `reach` links each way: 8 in all, not 27, for a
// 3x3x3 kernel of stride 2. A step is the row-major index of one of them.

@group(0) @binding(3) var<storage, read> buckets: array<vec4<u32>>;

// The first row of a voxel, or NONE.
fn find_row(site: Site) -> u32 {
    let hash = hash_of(site);
    for (var probe = 0u; probe < MAX_PROBES; probe += 4u) {
        var entries = buckets[((hash + probe) & params.hash_mask) / 4u];
        // Slots fill in order.
        let is_last = entries.w == NONE;
        // Without their tags, matching entries are rows and the others are larger. One nearly always settles it.
        entries = select(entries ^ vec4(tag_of(hash)), vec4(NONE), entries == vec4(NONE));
        loop {
            let row = min(min(entries.x, entries.y), min(entries.z, entries.w));
            if row > params.hash_mask {
                break;
            }
            if is_same_site(site_of(row), site) {
                return row;
            }
            entries = select(entries, vec4(NONE), entries == vec4(row));
        }
        if is_last {
            break;
        }
    }
    return NONE;
}

// A voxel's links, from some step on.
struct Walk {
    has_links: bool,
    first_taps: vec4<u32>,
    first_site: Site,
    step: vec4<u32>,
}

struct Link {
    exists: bool,
    offset: u32,
    site: Site,
}

fn start_walk(row: u32, step: u32) -> Walk {
    var walk: Walk;
    if row >= live_rows(params.rows, params.rows_slot) {
        return walk;
    }
    let site = site_of(row);
    walk.has_links = is_in_grid(site) && (!has_flag(SKIPS_DUPLICATES) || find_row(site) == row);
    walk.first_site = Site(site.batch, site.at + params.padding);
    if has_flag(TRANSPOSED) {
        walk.first_site.at = site.at * params.stride - params.padding;
    } else if any(params.stride != vec4(1u)) {
        // Solves padded = position * stride + tap * dilation for the lowest tap.
        let padded = walk.first_site.at;
        walk.first_taps = padded % params.stride * params.tap_step / params.stride * params.inverse % params.tap_step;
        let reached = walk.first_taps * params.dilation;
        walk.first_site.at = (padded - reached) / params.stride;
        walk.has_links &= all(walk.first_taps < params.kernel) && all(reached <= padded)
            && all(walk.first_site.at * params.stride + reached == padded);
    }
    if step != 0u {
        let inner = vec4(params.reach.y * params.reach.z * params.reach.w, params.reach.z * params.reach.w, params.reach.w, 1u);
        walk.step = vec4(step) / inner % params.reach;
    }
    return walk;
}

fn next_step(step: vec4<u32>) -> vec4<u32> {
    let is_last = step + 1u == params.reach;
    let moves = vec4(is_last.y & is_last.z & is_last.w, is_last.z & is_last.w, is_last.w, true);
    return select(step, select(step + 1u, vec4(0u), is_last), moves);
}

fn link_of(walk: Walk) -> Link {
    let taps = walk.first_taps + walk.step * params.tap_step;
    let site = Site(walk.first_site.batch, walk.first_site.at + walk.step * params.site_step);
    let offset = ((taps.x * params.kernel.y + taps.y) * params.kernel.z + taps.z) * params.kernel.w + taps.w;
    return Link(walk.has_links & all(taps < params.kernel) & all(site.at < params.out_sizes), offset, site);
}

// The link with the id `row * steps + step`.
fn link_with_id(id: u32) -> Link {
    return link_of(start_walk(id / params.steps, id % params.steps));
}

fn key_of(site: Site) -> u32 {
    return site.batch * params.key_batch_weight + dot(site.at, params.key_weights);
}

// The row and the steps that an invocation takes. There are none for an invocation past the last.
struct Share {
    row: u32,
    first: u32,
    end: u32,
}

fn share_of(at: Invocation) -> Share {
    let index = workgroup_index(at.workgroup, at.workgroups);
    let shares = ceil_div(params.steps, params.steps_per_thread);
    let row = index / shares * THREADS + at.thread;
    let first = index % shares * params.steps_per_thread;
    return Share(row, first, select(first, min(first + params.steps_per_thread, params.steps), row < params.rows));
}
