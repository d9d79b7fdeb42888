// pick.wgsl: Soft-NMS, some picks at a time. Each depends on the one before, so a single workgroup makes them.
//
// An invocation looks after every THREADSth box. In a round it lowers their scores by the last pick and offers its best;
// the best offer is the next pick.
#import boxes/iou/upright, common/exact

struct Params {
    count: u32,
    rows_slot: u32,
    is_gaussian: u32,
    iou_threshold: FloatBits,
    sigma: FloatBits,
    min_score: FloatBits,
    offset: FloatBits,
    // The rounds of this dispatch. If an earlier one ran out of boxes, it does nothing.
    first_pick: u32,
    end_pick: u32,
    picked_slot: u32,
}

var<storage, read> boxes: array<vec4<u32>>;
var<storage, read> scores: array<u32>;
// Each box's score so far (x), and its rank key or, once it is picked or discarded, NONE (y).
var<storage, read_write> standing: array<vec2<u32>>;
var<storage, read_write> keep: array<u32>;
var<storage, read_write> kept_scores: array<u32>;

var<workgroup> best_key: atomic<u32>;
var<workgroup> best_row: atomic<u32>;
var<workgroup> boxes_in_play: u32;

// The bits of exp(-exponent). It may be subnormal, which `exp` could flush to zero, and still matter to a huge score.
fn decay(exponent: f32) -> u32 {
    if exponent < 64.0 {
        return bitcast<u32>(exp(-exponent));
    }
    return exact_mul(bitcast<u32>(exp(64.0 - exponent)), bitcast<u32>(1.6038109e-28f));
}

fn lowered(score: u32, iou: u32) -> u32 {
    if params.is_gaussian != 0u {
        let exponent = min(exact_div(exact_mul(iou, iou), params.sigma), bitcast<u32>(128.0f));
        return exact_mul(score, decay(bitcast<f32>(exponent)));
    }
    return select(exact_mul(score, exact_sub(ONE, iou)), score, exact_less(iou, params.iou_threshold));
}

fn after_pick(row: u32, pick: u32, picked_box: vec4<u32>) -> vec2<u32> {
    var score = standing[row].x;
    if standing[row].y == NONE || row == pick {
        return vec2(score, NONE);
    }
    let iou = iou_or_zero(picked_box, boxes[row]);
    if iou != 0u {
        score = lowered(score, iou);
    }
    return vec2(score, select(rank_key(score), NONE, !is_nan(score) && exact_less(score, params.min_score)));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    if thread == 0u {
        let is_due = reported(params.picked_slot) == params.first_pick;
        boxes_in_play = select(0u, live_rows(params.count, params.rows_slot), is_due);
    }
    let count = workgroupUniformLoad(&boxes_in_play);
    if count == 0u {
        return;
    }
    var pick = NONE;
    if params.first_pick > 0u {
        pick = keep[params.first_pick - 1u];
    }

    for (var round = params.first_pick; round < params.end_pick; round++) {
        if thread == 0u {
            atomicStore(&best_key, NONE);
            atomicStore(&best_row, NONE);
        }
        let picked_box = boxes[min(pick, params.count - 1u)];
        var best = vec2(0u, NONE);
        var offered_row = NONE;
        // FXC refuses the barriers below unless every invocation goes through this loop equally often.
        for (var first = 0u; first < count; first += THREADS) {
            let row = first + thread;
            if row < count {
                var now: vec2<u32>;
                if round == 0u {
                    now = vec2(scores[row], rank_key(scores[row]));
                } else {
                    now = after_pick(row, pick, picked_box);
                }
                standing[row] = now;
                if now.y < best.y {
                    best = now;
                    offered_row = row;
                }
            }
        }
        workgroupBarrier();
        atomicMin(&best_key, best.y);
        workgroupBarrier();
        if best.y == atomicLoad(&best_key) {
            atomicMin(&best_row, offered_row);
        }
        let winner = workgroupUniformLoad(&best_row);
        if winner == NONE {
            break;
        }
        if offered_row == winner {
            keep[round] = winner;
            kept_scores[round] = best.x;
            atomicMax(&report[params.picked_slot], round + 1u);
        }
        pick = winner;
    }
}
