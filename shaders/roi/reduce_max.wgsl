// reduce_max.wgsl: a cell as the first of its largest samples, each being a pair of rows with a pair of columns.
#import primitives/bilinear/sample, roi/pool, roi/tables

override INTERPOLATES: bool;

const LOWEST = -0x1.fffffep+127f;

struct Partial {
    largest: vec4<f32>,
    // The winner's pair of rows times 2^16 plus its pair of columns, or NONE.
    winner: vec4<u32>,
    has_samples: u32,
}

fn is_off_map(pair: TapPair) -> bool {
    return pair.weights.x + pair.weights.y == 0.0;
}

fn sample_value(planes: vec4<u32>, y: TapPair, x: TapPair) -> vec4<f32> {
    if !INTERPOLATES {
        return load_quad(planes, y.offsets.x + x.offsets.x);
    }
    // In a flat region the first sample then wins.
    return select(interpolate(planes, y, x), vec4(0.0), is_off_map(y) || is_off_map(x));
}

fn reduce(roi: u32, cell: u32, planes: vec4<u32>, first: vec2<u32>, step: vec2<u32>) -> Partial {
    let lines = taps_of(roi, cell);
    var best = Partial(vec4(LOWEST), vec4(NONE), u32(all(lines.pairs > vec2(0u))));
    for (var i = first.x; i < lines.pairs.x; i += step.x) {
        let y = tap_pair(lines.first.x, i);
        for (var j = first.y; j < lines.pairs.y; j += step.y) {
            let value = sample_value(planes, y, tap_pair(lines.first.y, j));
            let wins = value > best.largest;
            best.largest = select(best.largest, value, wins);
            best.winner = select(best.winner, vec4((i << 16u) | j), wins);
        }
    }
    return best;
}

fn combine(a: Partial, b: Partial) -> Partial {
    let wins = select(b.largest > a.largest, b.winner < a.winner, b.largest == a.largest);
    return Partial(select(a.largest, b.largest, wins), select(a.winner, b.winner, wins), a.has_samples);
}

fn value_of(best: Partial) -> vec4<f32> {
    return select(vec4(0.0), best.largest, best.has_samples != 0u);
}
