// rows.wgsl: six numbers that go with a pose, and two that go with a pixel.
//
// `records` holds a row for each pixel of a span: first those of a batch's edges, then those of its frames. The host's
// side of the tables that these kernels read is in `batch.rs`.

struct Row {
    low: vec4<f32>,
    high: vec4<f32>,
}

const NO_ROW = Row(vec4(0.0), vec4(0.0));

fn pose_row(shift: vec3<f32>, turn: vec3<f32>) -> Row {
    return Row(vec4(shift, turn.x), vec4(turn.yz, 0.0, 0.0));
}

fn shift_in(row: Row) -> vec3<f32> {
    return row.low.xyz;
}

fn turn_in(row: Row) -> vec3<f32> {
    return vec3(row.low.w, row.high.xy);
}

fn times(factor: f32, row: Row) -> Row {
    return Row(factor * row.low, factor * row.high);
}

fn plus(row: Row, factor: f32, other: Row) -> Row {
    return Row(row.low + factor * other.low, row.high + factor * other.high);
}

// Of the six numbers alone.
fn pose_dot(a: Row, b: Row) -> f32 {
    return dot(a.low, b.low) + dot(a.high.xy, b.high.xy);
}

// Where the low half of a record is. Its high half is `span` further on.
fn record_at(row: u32, pixel: u32, span: u32) -> u32 {
    return 2u * row * span + pixel;
}
