//! Putting each cloud's rows in spatial order on a device, and the tree of `tree.wgsl` over them.

use super::clouds::Clouds;
use crate::error::Result;
use crate::primitives::{THREADS, sort};
use crate::runtime::{Buffer, Dispatch, Params, Recording, Work, kernel};
use crate::wgsl::points::boxes::frames::Params as FrameParams;
use crate::wgsl::points::order::{CURVE_BITS, Params as OrderParams};
use crate::wgsl::points::tree::build::{LEVELS_AT_ONCE, Params as BuildParams};
use crate::wgsl::points::tree::nodes::NODE_WORDS;

/// In clouds up to this size the order hardly matters, so one sort does where an exact order takes three.
const SMALL_CLOUD: usize = 256;
pub const FRAME_BYTES: usize = 32;

kernel!(ORDER: OrderParams = "points/order");
kernel!(FRAMES: FrameParams = "points/boxes/frames");
kernel!(BOUND_POINTS: BuildParams = "points/tree/bound_points");
kernel!(BOUND_BOXES: BuildParams = "points/tree/bound_boxes");
kernel!(BOUND_NODES: BuildParams = "points/tree/bound_nodes");

/// The entries of a sort, whose values are the items' rows. Each cloud keeps its range.
pub fn spatial_order(
    recording: &mut Recording,
    (rows, columns): (&Buffer, u32),
    (clouds, table): (&Clouds, &Buffer),
) -> Result<Buffer> {
    let key_bits = CURVE_BITS + clouds.count().next_power_of_two().ilog2() as usize;
    let sorts = if clouds.largest <= SMALL_CLOUD { 1 } else { key_bits.div_ceil(32) };
    // The first sort reads no order.
    let mut order = rows.clone();
    for done in 0..sorts {
        let params = OrderParams {
            count: clouds.items() as u32,
            clouds: clouds.count() as u32,
            columns,
            first_bit: (key_bits.saturating_sub(32 * sorts) + 32 * done) as u32,
            has_order: (done > 0).into(),
        };
        let tiles = ORDER.with(params).read("rows", rows).read("clouds", table).read("order", &order);
        order = sort(recording, "the order of the rows", tiles, clouds.items())?;
    }
    Ok(order)
}

/// A `Frame` of `frame.wgsl` for each box.
pub fn frames(recording: &mut Recording, boxes: &Buffer, count: usize, margin: f32) -> Result<Buffer> {
    let frames = recording.scratch("boxes", FRAME_BYTES * count)?;
    let measure = FRAMES.with(FrameParams { count: count as u32, margin });
    measure.read("boxes", boxes).write("frames", &frames).run(recording, count.div_ceil(THREADS))?;
    Ok(frames)
}

/// A tree over all items of a batch. It must have one.
pub struct Tree<'a> {
    pub clouds: &'a Clouds,
    /// As [`Clouds::upload`] gives it.
    pub table: Buffer,
    pub top_level: u32,
    /// The nodes and what stands for the items, under the names that the searches give them.
    buffers: Vec<(&'static str, Buffer)>,
}

impl<'a> Tree<'a> {
    pub fn of_points(recording: &mut Recording, points: &Buffer, clouds: &'a Clouds) -> Result<Self> {
        let table = clouds.upload(recording)?;
        let order = spatial_order(recording, (points, 3), (clouds, &table))?;
        let quads = recording.scratch("points", 48 * clouds.items().div_ceil(4))?;
        let nodes = bound(recording, clouds.items(), 1, |params| {
            BOUND_POINTS.with(params).read("points", points).write("order", &order).write("quads", &quads)
        })?;
        Ok(Self::new(clouds, table, vec![("nodes", nodes), ("order", order), ("quads", quads)]))
    }

    pub fn of_boxes(recording: &mut Recording, [boxes, frames]: [&Buffer; 2], clouds: &'a Clouds) -> Result<Self> {
        let table = clouds.upload(recording)?;
        let order = spatial_order(recording, (boxes, 7), (clouds, &table))?;
        let nodes = bound(recording, clouds.items(), 0, |params| {
            BOUND_BOXES.with(params).read("frames", frames).read("order", &order)
        })?;
        Ok(Self::new(clouds, table, vec![("nodes", nodes), ("frames", frames.clone())]))
    }

    fn new(clouds: &'a Clouds, table: Buffer, buffers: Vec<(&'static str, Buffer)>) -> Self {
        Self { clouds, table, top_level: top_level(clouds.items()), buffers }
    }

    pub fn bind<'b, P: Params>(&'b self, dispatch: Dispatch<'b, P>) -> Dispatch<'b, P> {
        self.buffers.iter().fold(dispatch, |dispatch, (name, buffer)| dispatch.read(name, buffer))
    }
}

fn top_level(items: usize) -> u32 {
    (items.max(2) - 1).ilog(4)
}

/// The bytes of the nodes from the level `lowest` up.
pub fn node_bytes(items: usize, lowest: u32) -> usize {
    let above = (4_usize.pow(top_level(items).saturating_sub(lowest)) - 1) / 3;
    4 * NODE_WORDS * (above + items.div_ceil(4 << (2 * lowest)))
}

/// Makes the nodes from the level `lowest` up. `from_items` gives the kernel for the first levels.
fn bound<'a>(
    recording: &mut Recording,
    items: usize,
    lowest: u32,
    from_items: impl Fn(BuildParams) -> Dispatch<'a, BuildParams>,
) -> Result<Buffer> {
    let nodes = recording.scratch("the tree", node_bytes(items, lowest))?;
    let top_level = top_level(items);
    for level in (0..=top_level).step_by(LEVELS_AT_ONCE) {
        let params = BuildParams { items: items as u32, level, lowest_level: lowest, top_level };
        let seats = items.div_ceil(1 << (2 * level));
        recording.spend(seats, Work::Loads(32));
        let kernel = if level == 0 { from_items(params) } else { BOUND_NODES.with(params) };
        kernel.write("nodes", &nodes).run(recording, seats.div_ceil(THREADS))?;
    }
    Ok(nodes)
}
