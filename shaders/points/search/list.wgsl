// list.wgsl: the least keys that an invocation has been offered, in order, in 4 * QUADS places of its registers.
//
// A longer list takes several passes, each for the keys after the last of the one before. The client supplies QUADS,
// WORST_MEASURE, which is 0 if only rows are compared, and `stored_measure(at)` and `store_measure(at, measure)`.
#import points/search/asks

var<storage, read_write> indices: array<u32>;

var<private> listed_measures: array<vec4<u32>, 8>;
var<private> listed_rows: array<vec4<u32>, 8>;
// The least key that no earlier pass has listed.
var<private> first_key: vec2<u32>;

// Where this pass's columns start for an ask.
fn first_place(index: u32) -> u32 {
    return (params.first_row + index) * params.columns + params.first_column;
}

fn stored(at: u32) -> vec2<u32> {
    return vec2(stored_measure(at), indices[at]);
}

fn store(at: u32, key: vec2<u32>) {
    indices[at] = key.y;
    store_measure(at, key.x);
}

// Keeps the first `unused` places out of play, so that the worst key is always in the last. Returns whether there
// may be anything left to find.
fn start_list(index: u32, unused: u32) -> bool {
    for (var quad = 0u; quad < QUADS; quad++) {
        let are_unused = 4u * quad + vec4(0u, 1u, 2u, 3u) < vec4(unused);
        listed_measures[quad] = select(vec4(WORST_MEASURE), vec4(0u), are_unused);
        listed_rows[quad] = select(vec4(NONE), vec4(0u), are_unused);
    }
    first_key = vec2(0u);
    if params.first_column == 0u {
        return true;
    }
    let last = stored(first_place(index) - 1u);
    first_key = last + vec2(0u, 1u);
    return last.y != NONE;
}

fn measures_in(quad: u32) -> vec4<u32> {
    return select(listed_measures[quad], vec4(0u), WORST_MEASURE == 0u);
}

fn store_list(index: u32, unused: u32) {
    for (var quad = 0u; quad < QUADS; quad++) {
        let measures = measures_in(quad);
        let rows = listed_rows[quad];
        for (var seat = 0u; seat < 4u; seat++) {
            if 4u * quad + seat >= unused {
                store(first_place(index) + 4u * quad + seat - unused, vec2(measures[seat], rows[seat]));
            }
        }
    }
}

fn worst_key() -> vec2<u32> {
    return vec2(measures_in(QUADS - 1u).w, listed_rows[QUADS - 1u].w);
}

// Puts a key among a quad's four, and returns the one of the five that is left over.
fn sink(quad: u32, key: vec2<u32>) -> vec2<u32> {
    if quad >= QUADS {
        return key;
    }
    let measures = measures_in(quad);
    let rows = listed_rows[quad];
    let stay = are_before(measures, rows, key);
    let follow = vec4(true, stay.xyz);
    listed_measures[quad] = select(select(measures.xxyz, vec4(key.x), follow), measures, stay);
    listed_rows[quad] = select(select(rows.xxyz, vec4(key.y), follow), rows, stay);
    return select(vec2(measures.w, rows.w), key, stay.w);
}

fn offer(key: vec2<u32>) {
    if !is_before(key, first_key) {
        // A loop would count toward the limit on iterations.
        sink(7u, sink(6u, sink(5u, sink(4u, sink(3u, sink(2u, sink(1u, sink(0u, key))))))));
    }
}
