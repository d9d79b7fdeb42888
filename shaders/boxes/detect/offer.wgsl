// offer.wgsl: an invocation finds one anchor's best class, and makes it a candidate.
#import boxes/detect/head, boxes/select/candidate, common/exact

var<storage, read_write> candidates: array<Candidate>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = global_index(at);
    if index >= params.images * params.anchors {
        return;
    }
    var best = Candidate(vec4(0u), 0u, NONE, 0u, 0u);
    for (var label = 0u; label < params.classes; label++) {
        let score = channel_of(index, 4u + label);
        if rank_key(score) < best.key {
            best = Candidate(vec4(0u), score, rank_key(score), label * params.is_by_class, label);
        }
    }
    if !is_nan(best.score) && exact_less(params.score_threshold, best.score) {
        let centre = vec2(channel_of(index, 0u), channel_of(index, 1u));
        let reach = vec2(exact_mul(channel_of(index, 2u), HALF), exact_mul(channel_of(index, 3u), HALF));
        best.corners = vec4(exact_sub(centre.x, reach.x), exact_sub(centre.y, reach.y), exact_add(centre.x, reach.x), exact_add(centre.y, reach.y));
    } else {
        best.key = NONE;
    }
    candidates[params.first_image * params.anchors + index] = best;
}
