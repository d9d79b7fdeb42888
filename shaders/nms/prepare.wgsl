// prepare.wgsl: gathers the boxes in rank order and resets their state. An invocation takes one rank.

@group(0) @binding(2) var<storage, read> boxes: array<vec4<u32>>;
@group(0) @binding(3) var<storage, read> groups: array<u32>;
@group(0) @binding(4) var<storage, read> ranking: array<vec2<u32>>;
@group(0) @binding(5) var<storage, read_write> ranked: array<Ranked>;
@group(0) @binding(6) var<storage, read_write> verdicts: array<u32>;
@group(0) @binding(7) var<storage, read_write> tallies: array<Tally>;

var<workgroup> dropped: array<atomic<u32>, THREADS / 32u>;
var<workgroup> extent: array<atomic<u32>, 4>;

// Returns whether the box takes part.
fn prepare(rank: u32) -> bool {
    var entry = vec2(0u, rank);
    if params.has_scores != 0u {
        entry = ranking[rank];
    }
    var group = 0u;
    if params.has_groups != 0u {
        group = groups[entry.y];
    }
    let record = with_core(Ranked(vec4(0.0), boxes[entry.y], group, entry.y, u32(entry.x != NONE), 0u));
    ranked[rank] = record;
    tallies[rank] = Tally(0u, NONE);
    if params.is_placed != 0u && record.is_ordinary != 0u {
        let centre = bitcast<vec2<u32>>(centre_of(record.core));
        atomicMax(&extent[0], ~ordered(centre.x));
        atomicMax(&extent[1], ~ordered(centre.y));
        atomicMax(&extent[2], ordered(centre.x));
        atomicMax(&extent[3], ordered(centre.y));
    }
    return entry.x != NONE;
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let rank = global_index(at);
    if at.thread < THREADS / 32u {
        atomicStore(&dropped[at.thread], 0u);
        atomicStore(&extent[at.thread % 4u], 0u);
    }
    workgroupBarrier();
    // The spare bits of the last word count as dropped, so that a settled word is all ones.
    if rank >= params.count || !prepare(rank) {
        atomicOr(&dropped[at.thread / 32u], bit_of(rank));
    }
    workgroupBarrier();
    if rank < params.count && rank % 32u == 0u {
        verdicts[kept_word(rank)] = 0u;
        verdicts[dropped_word(rank)] = atomicLoad(&dropped[at.thread / 32u]);
    }
    if params.is_placed != 0u && at.thread < 4u {
        atomicMax(&report[params.extent_slot + at.thread], atomicLoad(&extent[at.thread]));
    }
}
