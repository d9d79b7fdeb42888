// settle.wgsl: what sweep.wgsl and walk.wgsl share.
//
// A box is dropped once a box that it links to is kept, and kept once all of those are dropped. Both facts stay true,
// so any order of looking, and any stale view of the verdicts, leads to the one right answer.
#import boxes/nms/state

var<storage, read> tallies: array<Tally>;
var<storage, read> links: array<Link>;
var<storage, read_write> verdicts: array<atomic<u32>>;

// The chunk's kept (x) and dropped (y) bits, as this workgroup last saw them.
var<workgroup> seen: array<vec2<u32>, MAX_CHUNK_WORDS>;

fn look_at_verdicts(word: u32) {
    let rank = params.chunk_start + 32u * word;
    seen[word] = vec2(atomicLoad(&verdicts[kept_word(rank)]), atomicLoad(&verdicts[dropped_word(rank)]));
}

fn unsettled_bits(word: u32) -> u32 {
    return ~(seen[word].x | seen[word].y);
}
