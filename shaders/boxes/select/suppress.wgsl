// suppress.wgsl: NMS of one image in one workgroup, a tile of candidates at a time, until the output is full.
//
// An invocation takes one candidate. It meets the kept boxes, and then notes which better ones of its tile would suppress
// it. All start as kept, and change their verdicts together until none does: each round settles at least one more.
#import boxes/iou/ordinary, boxes/iou/upright, boxes/select/job

const WORDS = THREADS / 32u;

var<storage, read> ranking: array<vec2<u32>>;
// Each image's kept candidates, and their number.
var<storage, read_write> kept: array<u32>;
var<storage, read_write> counts: array<u32>;

var<workgroup> rival_corners: array<vec4<u32>, THREADS>;
var<workgroup> rival_groups: array<u32, THREADS>;
var<workgroup> verdicts: array<atomic<u32>, WORDS>;
var<workgroup> changes: atomic<u32>;
var<workgroup> kept_so_far: u32;

fn is_ordinary(corners: vec4<u32>) -> bool {
    let sides = bitcast<vec2<f32>>(corners.zw) - bitcast<vec2<f32>>(corners.xy);
    return largest_magnitude(corners) < LARGEST_ORDINARY && min(sides.x, sides.y) > bitcast<f32>(SMALLEST_ORDINARY);
}

fn suppresses(better: vec4<u32>, worse: vec4<u32>) -> bool {
    let p = bitcast<vec4<f32>>(better);
    let q = bitcast<vec4<f32>>(worse);
    if any(min(p.zw, q.zw) < max(p.xy, q.xy)) {
        return false;
    }
    let excess = iou_excess(better, worse, bitcast<f32>(params.iou_threshold));
    if is_ordinary(better) && is_ordinary(worse) && abs(excess.x) > excess.y {
        return excess.x > 0.0;
    }
    let iou = exact_iou(better, worse, vec2(exact_area(better), exact_area(worse)));
    return !is_nan(iou) && exact_less(params.iou_threshold, iou);
}

// NONE for no candidate, and for one that is not finite, which neither suppresses nor is suppressed.
fn group_of(candidate: u32) -> u32 {
    if candidate == NONE || !is_finite(largest_magnitude(candidates[candidate].corners)) {
        return NONE;
    }
    return candidates[candidate].group;
}

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let image = index_of(workgroup);
    if image >= params.images {
        return;
    }
    let first_kept = image * params.max_output;
    let own_bit = 1u << (thread % 32u);
    var total = select(counts[image], 0u, params.first_tile == 0u);
    for (var tile = params.first_tile; tile < params.end_tile; tile++) {
        let entry = ranking[image * params.stride + tile * THREADS + thread];
        if thread == 0u {
            kept_so_far = select(total, params.max_output, entry.x == NONE);
            atomicStore(&changes, 0u);
        }
        let count = workgroupUniformLoad(&kept_so_far);
        if count == params.max_output {
            break;
        }
        var own = select(entry.y, NONE, entry.x == NONE);
        let corners = candidates[select(own, 0u, own == NONE)].corners;
        var links: array<u32, WORDS>;
        for (var first = 0u; first < count + THREADS; first += THREADS) {
            let is_own_tile = first >= count;
            var rival = select(NONE, own, is_own_tile);
            if first + thread < count {
                rival = kept[first_kept + first + thread];
            }
            rival_corners[thread] = candidates[select(rival, 0u, rival == NONE)].corners;
            rival_groups[thread] = group_of(rival);
            if thread < WORDS {
                atomicStore(&verdicts[thread], NONE);
            }
            workgroupBarrier();
            let group = group_of(own);
            let rivals = select(select(THREADS, thread, is_own_tile), 0u, group == NONE);
            let words = select(ceil_div(min(count - first, THREADS), 32u), WORDS, is_own_tile);
            for (var word = 0u; word < words; word++) {
                var bits = 0u;
                for (var bit = 0u; bit < 32u; bit++) {
                    let other = 32u * word + bit;
                    if other < rivals && rival_groups[other] == group && suppresses(rival_corners[other], corners) {
                        bits |= 1u << bit;
                    }
                }
                links[word] = bits;
                own = select(own, NONE, bits != 0u && !is_own_tile);
            }
            workgroupBarrier();
        }

        var is_kept = true;
        var known_changes = 0u;
        for (var round = 0u; round <= THREADS; round++) {
            var suppressors = 0u;
            for (var word = 0u; word < WORDS; word++) {
                suppressors |= links[word] & atomicLoad(&verdicts[word]);
            }
            workgroupBarrier();
            if is_kept != (own != NONE && suppressors == 0u) {
                is_kept = !is_kept;
                atomicXor(&verdicts[thread / 32u], own_bit);
                atomicAdd(&changes, 1u);
            }
            let all_changes = workgroupUniformLoad(&changes);
            if all_changes == known_changes {
                break;
            }
            known_changes = all_changes;
        }

        var place = count + countOneBits(atomicLoad(&verdicts[thread / 32u]) & (own_bit - 1u));
        for (var word = 0u; word < WORDS; word++) {
            let in_word = countOneBits(atomicLoad(&verdicts[word]));
            place += select(0u, in_word, word < thread / 32u);
            total = min(total + in_word, params.max_output);
        }
        if is_kept && place < params.max_output {
            kept[first_kept + place] = own;
        }
        storageBarrier();
    }
    if thread == 0u {
        counts[image] = total;
    }
}
