// second.wgsl: the second buffer of ranges.wgsl.
#import primitives/fill/ranges

var<storage, read_write> second: array<vec4<u32>>;

fn fill_two(quad: u32) {
    fill_first(quad);
    if quad < params.quads.y {
        second[params.first_quads.y + quad] = params.values.yyyy;
    }
}
