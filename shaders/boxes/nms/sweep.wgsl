// sweep.wgsl: settles the chunk in parallel. An invocation takes one box.
//
// Workgroups see each other's verdicts as they come, but none can wait for another. So each gives up after ROUNDS
// looks, and walk.wgsl settles what is left: on a detector's output, nothing.
#import boxes/nms/settle, boxes/nms/state

const ROUNDS = 24u;

var<workgroup> waiting: atomic<u32>;

// Returns whether the box is now settled.
fn try_to_settle(local: u32, link_count: u32) -> bool {
    var kept_rivals = 0u;
    var live_rivals = 0u;
    // Four links at a time, so that their loads overlap.
    for (var first = 0u; first < link_count && kept_rivals == 0u; first += 4u) {
        for (var step = 0u; step < 4u; step++) {
            let link = links[link_at(local, min(first + step, link_count - 1u))];
            let rivals = seen[link.word];
            kept_rivals |= link.bits & rivals.x;
            live_rivals |= link.bits & ~rivals.y;
        }
    }
    let rank = params.chunk_start + local;
    if kept_rivals != 0u {
        atomicOr(&verdicts[dropped_word(rank)], bit_of(rank));
    } else if live_rivals == 0u {
        atomicOr(&verdicts[kept_word(rank)], bit_of(rank));
    }
    return kept_rivals != 0u || live_rivals == 0u;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let local = workgroup.x * THREADS + thread;
    let words = ceil_div(min((workgroup.x + 1u) * THREADS, params.chunk_length), 32u);
    let link_count = tallies[params.chunk_start + min(local, params.chunk_length - 1u)].links;
    var is_open = local < params.chunk_length && !is_full();
    for (var round = 0u; round < ROUNDS; round++) {
        for (var word = thread; word < words; word += THREADS) {
            look_at_verdicts(word);
        }
        if thread == 0u {
            atomicStore(&waiting, 0u);
        }
        workgroupBarrier();
        is_open = is_open && (unsettled_bits(local / 32u) & bit_of(local)) != 0u && !try_to_settle(local, link_count);
        if is_open {
            atomicStore(&waiting, 1u);
        }
        storageBarrier();
        if workgroupUniformLoad(&waiting) == 0u {
            break;
        }
    }
}
