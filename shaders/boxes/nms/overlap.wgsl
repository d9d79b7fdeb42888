// overlap.wgsl: finds which rivals suppress the boxes of the chunk.
//
// With AGAINST_KEPT the rivals are the boxes kept in earlier chunks, and a suppressed box is dropped. Without it they
// are the better boxes of the chunk itself, and each find becomes a link. Where there is an index of the kept boxes,
// only the boxes that search.wgsl left unfinished meet them here; their list then takes the binding of `places`.
//
// A workgroup takes THREADS boxes, one for each invocation, against every `span_step`th span of rivals. Three ever
// dearer tests weed the rivals out: against the hull of the workgroup's cores, against each box's core, and by IoU.
#import boxes/nms/state

override AGAINST_KEPT: bool;
override GROUPED: bool;

// The most that `params.span` may be.
const SPAN = 512u;
const SPAN_WORDS = SPAN / 32u;
const RIVALS_PER_THREAD = SPAN / THREADS;

var<storage, read> ranked: array<Ranked>;
var<storage, read> places: array<vec2<u32>>;
var<storage, read> kept_ranks: array<u32>;
var<storage, read_write> verdicts: array<atomic<u32>>;
var<storage, read_write> tallies: array<SharedTally>;
var<storage, read_write> links: array<Link>;

var<workgroup> rival_count: u32;
// The hull's sides, its lowest and highest group, and its worst rank, each as a key that grows outwards.
var<workgroup> hull_keys: array<atomic<u32>, 7>;
// Which rivals of the span touch the hull, and those rivals in rank order.
var<workgroup> near_bits: array<atomic<u32>, SPAN_WORDS>;
var<workgroup> near_count: u32;
var<workgroup> near_cores: array<vec4<f32>, SPAN>;
var<workgroup> near_groups: array<u32, SPAN>;
var<workgroup> near_ranks: array<u32, SPAN>;

fn is_dropped(rank: u32) -> bool {
    return (atomicLoad(&verdicts[dropped_word(rank)]) & bit_of(rank)) != 0u;
}

fn count_boxes() -> u32 {
    return live_rows(params.chunk_length, select(0u, params.unfinished_slot, AGAINST_KEPT));
}

fn count_rivals(block: u32) -> u32 {
    if block * THREADS >= count_boxes() || (is_full() && !(AGAINST_KEPT && params.wants_owner != 0u)) {
        return 0u;
    }
    if AGAINST_KEPT {
        return kept_before_chunk();
    }
    return select(min((block + 1u) * THREADS, params.chunk_length), params.chunk_length, params.is_placed != 0u);
}

fn widen_hull(record: Ranked, rank: u32) {
    let sides = outward_keys(record.core);
    atomicMax(&hull_keys[0], sides.x);
    atomicMax(&hull_keys[1], sides.y);
    atomicMax(&hull_keys[2], sides.z);
    atomicMax(&hull_keys[3], sides.w);
    if GROUPED {
        atomicMax(&hull_keys[4], ~record.group);
        atomicMax(&hull_keys[5], record.group);
    }
    atomicMax(&hull_keys[6], rank);
}

struct Hull {
    sides: vec4<f32>,
    groups: vec2<u32>,
    worst_rank: u32,
}

fn read_hull() -> Hull {
    let keys = vec4(~atomicLoad(&hull_keys[0]), ~atomicLoad(&hull_keys[1]), atomicLoad(&hull_keys[2]), atomicLoad(&hull_keys[3]));
    let sides = vec4(from_ordered(keys.x), from_ordered(keys.y), from_ordered(keys.z), from_ordered(keys.w));
    return Hull(sides, vec2(~atomicLoad(&hull_keys[4]), atomicLoad(&hull_keys[5])), atomicLoad(&hull_keys[6]));
}

// An empty hull has the worst rank 0, so its sides are never looked at.
fn touches(hull: Hull, rank: u32, core: vec4<f32>, group: u32) -> bool {
    return rank < hull.worst_rank && (!GROUPED || (hull.groups.x <= group && group <= hull.groups.y)) && cores_overlap(core, hull.sides);
}

// Lists the span's rivals that touch the hull, and returns their number. `near_bits` must be clear.
fn list_near_rivals(hull: Hull, thread: u32, span_start: u32, rivals: u32) -> u32 {
    var ranks: array<u32, RIVALS_PER_THREAD>;
    var cores: array<vec4<f32>, RIVALS_PER_THREAD>;
    var groups: array<u32, RIVALS_PER_THREAD>;
    var is_out: array<bool, RIVALS_PER_THREAD>;
    for (var round = 0u; round < RIVALS_PER_THREAD; round++) {
        let rival = min(span_start + round * THREADS + thread, rivals - 1u);
        ranks[round] = params.chunk_start + rival;
        if AGAINST_KEPT {
            ranks[round] = kept_ranks[rival];
        } else {
            is_out[round] = is_dropped(ranks[round]);
        }
        cores[round] = ranked[ranks[round]].core;
        if GROUPED {
            groups[round] = ranked[ranks[round]].group;
        }
    }
    workgroupBarrier();
    for (var round = 0u; round < RIVALS_PER_THREAD; round++) {
        let seat = round * THREADS + thread;
        is_out[round] = is_out[round] || span_start + seat >= rivals || !touches(hull, ranks[round], cores[round], groups[round]);
        if !is_out[round] {
            atomicOr(&near_bits[seat / 32u], bit_of(seat));
        }
    }
    workgroupBarrier();
    for (var round = 0u; round < RIVALS_PER_THREAD; round++) {
        let seat = round * THREADS + thread;
        if !is_out[round] || seat == SPAN - 1u {
            var place = countOneBits(atomicLoad(&near_bits[seat / 32u]) & (bit_of(seat) - 1u));
            for (var word = 0u; word < seat / 32u; word++) {
                place += countOneBits(atomicLoad(&near_bits[word]));
            }
            near_cores[place] = cores[round];
            near_groups[place] = groups[round];
            near_ranks[place] = ranks[round];
            if seat == SPAN - 1u {
                near_count = place + u32(!is_out[round]);
            }
        }
    }
    return workgroupUniformLoad(&near_count);
}

fn add_link(rank: u32, link: Link) {
    if link.bits != 0u {
        links[link_at(rank - params.chunk_start, atomicAdd(&tallies[rank].links, 1u))] = link;
    }
}

fn candidates_among_eight(record: Ranked, first: u32) -> u32 {
    var candidates = 0u;
    for (var step = 0u; step < 8u; step++) {
        let is_rival = !GROUPED || near_groups[first + step] == record.group;
        candidates |= select(0u, 1u << step, is_rival & cores_overlap(record.core, near_cores[first + step]));
    }
    return candidates;
}

// Returns whether the box is dropped. The list is in rank order, so the first find is the best.
fn meet_near_rivals(record: Ranked, rank: u32, count: u32) -> bool {
    var link = Link(0u, 0u);
    for (var first = 0u; first < count && near_ranks[first] < rank; first += 32u) {
        var candidates = 0u;
        for (var eight = 0u; eight < min(count - first, 32u); eight += 8u) {
            candidates |= candidates_among_eight(record, first + eight) << eight;
        }
        // The cells past the list's end hold anything.
        candidates &= NONE >> (32u - min(count - first, 32u));
        for (; candidates != 0u; candidates &= candidates - 1u) {
            let rival = near_ranks[first + firstTrailingBit(candidates)];
            if rival >= rank {
                break;
            }
            if !suppresses(ranked[rival], record) {
                continue;
            }
            if AGAINST_KEPT {
                atomicOr(&verdicts[dropped_word(rank)], bit_of(rank));
                atomicMin(&tallies[rank].owner, rival);
                return true;
            }
            let word = (rival - params.chunk_start) / 32u;
            if word != link.word {
                add_link(rank, link);
                link = Link(word, 0u);
            }
            link.bits |= bit_of(rival);
        }
    }
    add_link(rank, link);
    return false;
}

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let index = params.first_workgroup + index_of(workgroup);
    let block = index / params.span_step;
    let first_span = index % params.span_step * params.span;
    if thread == 0u {
        rival_count = count_rivals(block);
    }
    if thread < 7u {
        atomicStore(&hull_keys[thread], 0u);
    }
    let rivals = workgroupUniformLoad(&rival_count);
    if first_span >= rivals {
        return;
    }

    let local = block * THREADS + thread;
    let boxes = count_boxes();
    var rank = params.chunk_start + min(local, boxes - 1u);
    if AGAINST_KEPT && params.unfinished_slot != 0u {
        rank = places[rank - params.chunk_start].y;
    } else if params.is_placed != 0u {
        rank = places[rank].y;
    }
    let record = ranked[rank];
    var is_open = local < boxes && can_overlap(record.core) && (AGAINST_KEPT || !is_dropped(rank));
    if is_open {
        widen_hull(record, rank);
    }
    workgroupBarrier();
    let hull = read_hull();
    for (var span_start = first_span; span_start < rivals; span_start += params.span_step * params.span) {
        if thread < SPAN_WORDS {
            atomicStore(&near_bits[thread], 0u);
        }
        let count = list_near_rivals(hull, thread, span_start, min(rivals, span_start + params.span));
        if is_open {
            is_open = !meet_near_rivals(record, rank, count);
        }
    }
}
