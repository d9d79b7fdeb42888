// walk.wgsl: settles whatever sweep.wgsl left, such as a long chain of boxes that each overlap the next.
//
// One workgroup goes through the chunk in rank order, THREADS boxes at a time. Each invocation weighs its box against
// the earlier blocks, which are settled; then one invocation walks the block. An invocation's loops stay under
// 35,000 iterations even if every box links to every better one.
#import boxes/nms/settle, boxes/nms/state

const BLOCK_WORDS = THREADS / 32u;

// The first block with an unsettled box, as a key that grows towards the start.
var<workgroup> first_open: atomic<u32>;
// For each box of the block, its links within the block.
var<workgroup> inner_links: array<array<u32, BLOCK_WORDS>, THREADS>;
var<workgroup> beaten: array<atomic<u32>, BLOCK_WORDS>;

fn weigh_against_earlier_blocks(block: u32, thread: u32) {
    let local = block * THREADS + thread;
    if local >= params.chunk_length || (unsettled_bits(local / 32u) & bit_of(local)) == 0u {
        return;
    }
    inner_links[thread] = array<u32, BLOCK_WORDS>();
    let link_count = tallies[params.chunk_start + local].links;
    for (var index = 0u; index < link_count; index++) {
        let link = links[link_at(local, index)];
        if (link.bits & seen[link.word].x) != 0u {
            atomicOr(&beaten[thread / 32u], bit_of(thread));
            return;
        }
        if link.word >= block * BLOCK_WORDS {
            inner_links[thread][link.word % BLOCK_WORDS] = link.bits;
        }
    }
}

fn kept_among(seat: u32, first_word: u32, word: u32) -> u32 {
    return inner_links[seat][word] & seen[first_word + word].x;
}

fn walk_block(block: u32, words: u32) {
    let first = block * BLOCK_WORDS;
    for (var word = first; word < min(first + BLOCK_WORDS, words); word++) {
        let unsettled = unsettled_bits(word) & ~atomicExchange(&beaten[word - first], 0u);
        for (var open = unsettled; open != 0u; open &= open - 1u) {
            let seat = (word - first) * 32u + firstTrailingBit(open);
            // Written out, as a loop here would multiply the iterations by eight.
            let kept_rivals = kept_among(seat, first, 0u) | kept_among(seat, first, 1u) | kept_among(seat, first, 2u)
                | kept_among(seat, first, 3u) | kept_among(seat, first, 4u) | kept_among(seat, first, 5u)
                | kept_among(seat, first, 6u) | kept_among(seat, first, 7u);
            if kept_rivals == 0u {
                seen[word].x |= bit_of(seat);
            }
        }
        atomicStore(&verdicts[kept_word(params.chunk_start + 32u * word)], seen[word].x);
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    let words = ceil_div(params.chunk_length, 32u);
    if thread < BLOCK_WORDS {
        atomicStore(&first_open, 0u);
        atomicStore(&beaten[thread], 0u);
    }
    workgroupBarrier();
    for (var word = thread; word < words; word += THREADS) {
        look_at_verdicts(word);
        if unsettled_bits(word) != 0u && !is_full() {
            atomicMax(&first_open, ~(word / BLOCK_WORDS));
        }
    }
    for (var block = ~workgroupUniformLoad(&first_open); block < ceil_div(words, BLOCK_WORDS); block++) {
        weigh_against_earlier_blocks(block, thread);
        workgroupBarrier();
        if thread == 0u {
            walk_block(block, words);
        }
        workgroupBarrier();
    }
}
