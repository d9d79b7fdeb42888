// start_bins.wgsl: a scan's client. It replaces each bin's count with its first position.
#import sparse/site_map/order

var<storage, read_write> bins: array<u32>;

fn scan_item(segment: u32, item: u32) -> u32 {
    return bins[item];
}

fn scan_emit(segment: u32, item: u32, value: u32, before: u32, total: u32) {
    bins[item] = before;
}
