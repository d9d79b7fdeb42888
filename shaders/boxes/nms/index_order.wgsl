// index_order.wgsl: the entries that sort_tiles.wgsl sorts to order the leaves of the index.
//
// Boxes go by group, then by rough size and shape, then along a Z curve. That is a key of three words, sorted
// by one `key_part` at a time, from the least significant. The curve covers all floats at their own precision, so no
// outlier or distant cluster makes it coarse.
#import boxes/nms/state, primitives/sort_tiles

var<storage, read> ranked: array<Ranked>;
// As sorted by the part before.
var<storage, read> order: array<vec2<u32>>;

fn exponents_of(values: vec2<f32>) -> vec2<u32> {
    return (bitcast<vec2<u32>>(values) >> vec2(23u)) & vec2(0xffu);
}

fn key_of(record: Ranked) -> vec3<u32> {
    let centre = centre_of(record.core);
    let exponents = exponents_of(centre);
    let exponent = max(exponents.x, exponents.y);
    let significands = (bitcast<vec2<u32>>(centre) & vec2(0x7fffffu)) | vec2(0x800000u);
    let cell = significands >> min(exponent - exponents, vec2(24u));
    let signs = bitcast<vec2<u32>>(centre) >> vec2(31u);
    let sides = exponents_of(0.5 * record.core.zw - 0.5 * record.core.xy);
    let size = max(sides.x, sides.y) / 3u % 8u;
    // Boxes up to four times as long as wide share one shape.
    let shape = (sides.x + 257u - sides.y) / 5u % 8u;
    let region = (size << 13u) | (shape << 10u) | (signs.x << 9u) | (signs.y << 8u) | exponent;
    return vec3(interleave(cell & vec2(0xffffu)), (region << 16u) | interleave(cell >> vec2(16u)), record.group);
}

fn sort_entry(index: u32) -> vec2<u32> {
    var rank = index;
    if params.key_part > 0u {
        rank = order[index].y;
    }
    let record = ranked[rank];
    return vec2(select(NONE, key_of(record)[params.key_part], can_overlap(record.core)), rank);
}
