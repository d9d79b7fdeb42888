// offer.wgsl: an invocation decodes one of a level's best anchors, and makes it a candidate.
#import boxes/propose/level, boxes/select/candidate

var<storage, read> ranking: array<vec2<u32>>;
var<storage, read> deltas: array<Word>;
var<storage, read> anchors: array<vec4<u32>>;
// Heights and widths.
var<storage, read> image_sizes: array<vec2<f32>>;
var<storage, read_write> candidates: array<Candidate>;

fn are_finite(bits: vec4<u32>) -> bool {
    return is_finite(bits.x) && is_finite(bits.y) && is_finite(bits.z) && is_finite(bits.w);
}

fn delta_of(image: u32, anchor: u32, column: u32) -> u32 {
    let index = element_of(image, anchor, column, 4u);
    return bitcast<u32>(widen(deltas[word_of(index)], index));
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let image = global_index(at) / params.offered;
    let rank = global_index(at) % params.offered;
    if image >= params.images {
        return;
    }
    let entry = ranking[image * params.stride + rank];
    let row = entry.y;
    let raw = vec4(delta_of(image, row, 0u), delta_of(image, row, 1u), delta_of(image, row, 2u), delta_of(image, row, 3u));
    let delta = bitcast<vec4<f32>>(raw) / params.weights;
    let anchor = bitcast<vec4<f32>>(anchors[row]);
    let size = anchor.zw - anchor.xy;
    let centre = delta.xy * size + (anchor.xy + 0.5 * size);
    let reach = 0.5 * exp(min(delta.zw, vec2(params.largest_growth))) * size;
    let whole = vec4(centre - reach, centre + reach);
    let corners = clamp(whole, vec4(0.0), image_sizes[image % params.image_sizes].yxyx);

    let score = score_of(image, row);
    let is_sound = are_finite(raw) && are_finite(anchors[row]) && are_finite(bitcast<vec4<u32>>(whole)) && !is_nan(score);
    let is_wanted = all(corners.zw - corners.xy >= vec2(params.min_size))
        && (params.has_score_threshold == 0u || ordered(score) > ordered(params.score_threshold));
    let key = select(NONE, entry.x, is_sound && is_wanted);
    candidates[image * params.candidates + params.first_offered + rank] = Candidate(bitcast<vec4<u32>>(corners), score, key, params.level, 0u);
}
