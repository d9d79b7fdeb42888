// order.wgsl: the entries that sort_tiles.wgsl sorts to put rows in order: by cloud, and then along a Z curve.
//
// The curve covers all floats at their own precision, so no outlier or distant cluster makes it coarse. That is a long
// key, sorted 32 bits at a time from the least significant. Rows that are not finite go last in their cloud.
#import points/clouds, primitives/sort_tiles

struct Params {
    count: u32,
    clouds: u32,
    // The first three of a row are its position.
    columns: u32,
    first_bit: u32,
    has_order: u32,
}

// Three signs, an exponent, and three significands.
const CURVE_BITS = 83u;

var<storage, read> rows: array<u32>;
// As sorted by the bits before.
var<storage, read> order: array<vec2<u32>>;

// The lowest bytes of three numbers, bit by bit in turns.
fn interleave(numbers: vec3<u32>) -> u32 {
    var spread = numbers & vec3(0xffu);
    spread = (spread | (spread << vec3(8u))) & vec3(0x00f00fu);
    spread = (spread | (spread << vec3(4u))) & vec3(0x0c30c3u);
    spread = (spread | (spread << vec3(2u))) & vec3(0x249249u);
    return (spread.x << 2u) | (spread.y << 1u) | spread.z;
}

fn place_on_curve(bits: vec3<u32>) -> vec3<u32> {
    let exponents = (bits >> vec3(23u)) & vec3(0xffu);
    let exponent = max(exponents.x, max(exponents.y, exponents.z));
    let significands = (bits & vec3(0x7fffffu)) | (min(exponents, vec3(1u)) << vec3(23u));
    let cell = significands >> min(max(exponent, 1u) - max(exponents, vec3(1u)), vec3(24u));
    let region = (interleave(bits >> vec3(31u)) << 8u) | exponent;
    let middle = interleave(cell >> vec3(8u));
    let high = interleave(cell >> vec3(16u));
    let place = vec3(interleave(cell) | (middle << 24u), (middle >> 8u) | (high << 16u), (high >> 16u) | (region << 8u));
    return select(place, vec3(NONE, NONE, 0x7ffffu), exponent == 0xffu);
}

fn sort_entry(index: u32) -> vec2<u32> {
    var row = index;
    if params.has_order != 0u {
        row = order[index].y;
    }
    let at = row * params.columns;
    let place = place_on_curve(vec3(rows[at], rows[at + 1u], rows[at + 2u]));
    let cloud = cloud_of(row, ITEMS);
    let key = vec4(place.xy, place.z | (cloud << (CURVE_BITS - 64u)), cloud >> (96u - CURVE_BITS));
    let word = params.first_bit / 32u;
    let bit = params.first_bit % 32u;
    return vec2((key[word] >> bit) | ((key[word + 1u] << 1u) << (31u - bit)), row);
}
