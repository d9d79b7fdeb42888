// place.wgsl: moves each entry behind those with a lower digit, and the earlier ones with its own.
//
// A workgroup takes its block in rounds. Each invocation sets its bit among its digit's marks, and counts the lower ones.
#import common/workgroup_scan, primitives/radix/digits

const WORDS = DIGITS / 32u;

var<storage, read> entries: array<vec2<u32>>;
// With few blocks, these are still the counts.
var<storage, read> starts: array<u32>;
var<storage, read_write> placed: array<vec2<u32>>;

var<workgroup> marks: array<atomic<u32>, WORDS * DIGITS>;
var<workgroup> next_places: array<u32, DIGITS>;

fn first_place(digit: u32, block: u32) -> u32 {
    if blocks() > FEW_BLOCKS {
        return starts[count_at(digit, block)];
    }
    var earlier = vec4(0u);
    var all = vec4(0u);
    for (var first = 0u; first < blocks(); first += 4u) {
        let others = first + vec4(0u, 1u, 2u, 3u);
        let at = min(others, vec4(blocks() - 1u)) * DIGITS + digit;
        let counts = vec4(starts[at.x], starts[at.y], starts[at.z], starts[at.w]);
        earlier += select(vec4(0u), counts, others < vec4(block));
        all += select(vec4(0u), counts, others < vec4(blocks()));
    }
    return workgroup_scan(digit, dot(all, vec4(1u))).before + dot(earlier, vec4(1u));
}

@compute @workgroup_size(DIGITS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let block = index_of(workgroup);
    if block >= blocks() {
        return;
    }
    next_places[thread] = first_place(thread, block);
    for (var word = 0u; word < WORDS; word++) {
        atomicStore(&marks[word * DIGITS + thread], 0u);
    }
    let own_word = thread / 32u;
    let own_bit = 1u << (thread % 32u);
    for (var first = block * BLOCK; first < min((block + 1u) * BLOCK, params.entries); first += DIGITS) {
        // Past the end the last entry is marked again. It is then behind all others, and not stored.
        let entry = entries[min(first + thread, params.entries - 1u)];
        let digit = digit_of(entry.x);
        workgroupBarrier();
        atomicOr(&marks[own_word * DIGITS + digit], own_bit);
        workgroupBarrier();
        var earlier = 0u;
        var alike = 0u;
        for (var word = 0u; word < WORDS; word++) {
            let bits = atomicLoad(&marks[word * DIGITS + digit]);
            alike += countOneBits(bits);
            earlier += countOneBits(select(select(0u, bits, word < own_word), bits & (own_bit - 1u), word == own_word));
        }
        let place = next_places[digit] + earlier;
        workgroupBarrier();
        atomicStore(&marks[own_word * DIGITS + digit], 0u);
        if earlier + 1u == alike {
            next_places[digit] = place + 1u;
        }
        if first + thread < params.entries {
            placed[place] = entry;
        }
    }
}
