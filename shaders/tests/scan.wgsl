// scan.wgsl: the simplest client of a scan.

struct Params {
    segments: u32,
    items: u32,
}

var<storage, read> values: array<u32>;
var<storage, read_write> sums: array<vec2<u32>>;

fn scan_item(segment: u32, item: u32) -> u32 {
    return values[segment * params.items + item];
}

fn scan_emit(segment: u32, item: u32, value: u32, before: u32, total: u32) {
    sums[segment * params.items + item] = vec2(before, total);
}
