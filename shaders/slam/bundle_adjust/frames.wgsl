// frames.wgsl: for kernels whose invocation takes one pixel of one of a batch's frames.
//
// `table` starts with two words for each edge: the place of the pose whose step its record meets, or NONE, and whether
// it repeats the edge before. Three follow for each frame: its first edge, its number, and such a place for its own
// record. `Params` has `edges` (those of the batch), `first`, `count` and `span`.
#import slam/bundle_adjust/rows

var<storage, read> table: array<u32>;

struct Pixel {
    is_ours: bool,
    // The frame's position in the batch, and the pixel's in the span.
    frame: u32,
    index: u32,
    first_edge: u32,
    end_edge: u32,
    number: u32,
    place: u32,
}

fn pixel_of(workgroup: Workgroup, thread: u32) -> Pixel {
    let groups = ceil_div(params.span, THREADS);
    let job = index_of(workgroup) / groups;
    let index = index_of(workgroup) % groups * THREADS + thread;
    let frame = params.first + min(job, params.count - 1u);
    let at = 2u * params.edges + 3u * frame;
    let is_ours = job < params.count && index < params.span;
    return Pixel(is_ours, frame, index, table[at], table[at + 3u], table[at + 1u], table[at + 2u]);
}

fn record_of(row: u32, pixel: Pixel) -> Row {
    let at = record_at(row, pixel.index, params.span);
    return Row(records[at], records[at + params.span]);
}
