// links.wgsl: goes through the links of an input voxel.
//
// Along an axis, the taps that meet the stride are every `tap_step`th from a first one, and the output positions
// that they reach are `site_step` apart. So a voxel has at most `reach` links each way: 8 in all, not 27, for a
// 3x3x3 kernel of stride 2. A step is the row-major index of one of them.
#import primitives/hash_grid/find, sparse/indice_pairs/sites

fn has_links(row: u32, site: Site) -> bool {
    return is_in_grid(site) && (!has_flag(SKIPS_DUPLICATES) || find_row(site) == row);
}

// Strides are mostly powers of two, and a division takes dozens of instructions.
fn divide(values: vec4<u32>, by: vec4<u32>) -> vec4<u32> {
    if all((by & (by - 1u)) == vec4(0u)) {
        return values >> firstTrailingBit(by);
    }
    return values / by;
}

fn remainder(values: vec4<u32>, by: vec4<u32>) -> vec4<u32> {
    return values - divide(values, by) * by;
}

// A step's index along each axis.
fn split_step(step: u32) -> vec4<u32> {
    let reach = params.reach;
    return vec4(step) / vec4(reach.y * reach.z * reach.w, reach.z * reach.w, reach.w, 1u) % reach;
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
    if row >= live_rows(params.grid.rows, params.grid.rows_slot) {
        return walk;
    }
    let site = site_of(row);
    walk.has_links = has_links(row, site);
    walk.first_site = Site(site.batch, site.at + params.padding);
    if has_flag(TRANSPOSED) {
        walk.first_site.at = site.at * params.stride - params.padding;
    } else if any(params.stride != vec4(1u)) {
        // Solves padded = position * stride + tap * dilation for the lowest tap.
        let padded = walk.first_site.at;
        let phase = divide(remainder(padded, params.stride) * params.tap_step, params.stride);
        walk.first_taps = remainder(phase * params.inverse, params.tap_step);
        let reached = walk.first_taps * params.dilation;
        walk.first_site.at = divide(padded - reached, params.stride);
        walk.has_links &= all(walk.first_taps < params.kernel) && all(reached <= padded)
            && all(walk.first_site.at * params.stride + reached == padded);
    }
    if step != 0u {
        walk.step = split_step(step);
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

// The row and the steps that an invocation takes. There are none from row `count` on.
struct Share {
    row: u32,
    first: u32,
    end: u32,
}

fn share_of(at: Invocation, threads: u32) -> Share {
    let index = workgroup_index(at.workgroup, at.workgroups);
    let shares = ceil_div(params.steps, params.steps_per_thread);
    let row = params.first_row + index / shares * threads + at.thread;
    let first = index % shares * params.steps_per_thread;
    return Share(row, first, select(first, min(first + params.steps_per_thread, params.steps), row < params.count));
}
