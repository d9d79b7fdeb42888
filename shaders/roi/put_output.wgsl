// put_output.wgsl: stores one of a result's four channels.

fn put(roi: u32, channel: u32, cell: u32, result: Partial, lane: u32) {
    store(output_at(roi, channel, cell), value_of(result)[lane]);
}
