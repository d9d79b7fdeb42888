// winners.wgsl: for each element of the output, the largest linked input so far, and its offset or NONE.
// NaN is the largest.
#import element/*/load, sparse/common/pass, sparse/common/table

var<storage, read> features: array<Word>;
// The bits of f32s.
var<storage, read_write> values: array<u32>;
var<storage, read_write> winners: array<u32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let element = element_of(at);
    if !element.exists {
        return;
    }
    var best = 0u;
    var winner = NONE;
    if params.is_first == 0u {
        best = values[element.index];
        winner = winners[element.index];
    }
    for (var line = params.first_line; line < params.end_line; line++) {
        let source = source_of(line, element.row);
        if source != NONE {
            let index = start_of(source) + element.column;
            let value = bitcast<u32>(widen(features[word_of(index)], index));
            let is_earlier_tie = rank_key(value) == rank_key(best) && offset_of(line) < winner;
            if winner == NONE || rank_key(value) < rank_key(best) || is_earlier_tie {
                best = value;
                winner = offset_of(line);
            }
        }
    }
    values[element.index] = best;
    winners[element.index] = winner;
}
