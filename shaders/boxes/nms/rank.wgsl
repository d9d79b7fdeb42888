// rank.wgsl: the entries that sort_tiles.wgsl sorts to rank the boxes.
#import boxes/nms/state, primitives/sort_tiles

var<storage, read> scores: array<u32>;

// NaN comes first, then falling scores, and last, with the key NONE, the boxes that take no part.
fn sort_entry(row: u32) -> vec2<u32> {
    let is_live = row < live_rows(params.count, params.rows_slot);
    if !is_live || params.has_scores == 0u {
        return vec2(select(NONE, 0u, is_live), row);
    }
    let score = scores[row];
    if params.has_score_threshold != 0u && (is_nan(score) || ordered(score) <= ordered(params.score_threshold)) {
        return vec2(NONE, row);
    }
    return vec2(rank_key(score), row);
}
