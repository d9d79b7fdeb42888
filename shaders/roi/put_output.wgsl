// put_output.wgsl: stores one of a result's four channels, or all of them.
#import element/*/store, roi/pool, roi/tables

fn put(roi: u32, channel: u32, cell: u32, result: Partial, lane: u32) {
    store(output_at(roi, channel, cell), value_of(result)[lane]);
}

fn store_quad(roi: u32, channel: u32, cell: u32, values: vec4<f32>) {
    let at = output_at(roi, channel, cell);
    let cells = cell_rows() * cell_columns();
    store(at, values.x);
    store(at + cells, values.y);
    store(at + 2u * cells, values.z);
    store(at + 3u * cells, values.w);
}
