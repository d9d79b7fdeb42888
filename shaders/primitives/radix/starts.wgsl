// starts.wgsl: a scan's client. It turns each count into the place of its first entry.
#import primitives/radix/digits

var<storage, read_write> counts: array<u32>;

fn scan_item(segment: u32, item: u32) -> u32 {
    return counts[item];
}

fn scan_emit(segment: u32, item: u32, value: u32, before: u32, total: u32) {
    counts[item] = before;
}
