//! The tree of kept boxes that long jobs search: see `index.wgsl`.

use super::gpu::{NmsParams, State};
use crate::error::Result;
use crate::ops::boxes::BoxKind;
use crate::primitives::{THREADS, fill, sort, sort_runs};
use crate::runtime::{Buffer, Recording, kernel};

/// `FAN_OUT`, and the words of a `Node`, in `index.wgsl`.
const FAN_OUT: usize = 8;
const NODE_WORDS: usize = 12;
/// `MAX_STEPS` in `search.wgsl`.
const MAX_STEPS: u64 = 2048;

kernel!(ORDER: NmsParams = ["boxes/nms/state", "boxes/nms/index_order", "primitives/sort_tiles"]);
kernel!(LEAVES: NmsParams = ["boxes/nms/state", "boxes/nms/index_leaves"]);
kernel!(PLACE: NmsParams = ["boxes/nms/state", "boxes/nms/index_place", "primitives/sort_tiles"]);
kernel!(INSERT: NmsParams = ["common/exact", "boxes/iou/upright", "boxes/nms/state", "boxes/nms/upright", "boxes/nms/index", "boxes/nms/index_insert"]);
kernel!(INSERT_ROTATED: NmsParams = [
    "common/exact", "common/trigonometry", "boxes/iou/rotated", "boxes/nms/state", "boxes/nms/rotated", "boxes/nms/index", "boxes/nms/index_insert",
]);
kernel!(SEARCH: NmsParams = ["common/exact", "boxes/iou/upright", "boxes/nms/state", "boxes/nms/upright", "boxes/nms/index", "boxes/nms/search"]);
kernel!(SEARCH_ROTATED: NmsParams = [
    "common/exact", "common/trigonometry", "boxes/iou/rotated", "boxes/nms/state", "boxes/nms/rotated", "boxes/nms/index", "boxes/nms/search",
]);

pub struct Index {
    order: Buffer,
    /// By rank.
    leaves: Buffer,
    nodes: Buffer,
}

impl Index {
    /// The nodes above the leaves, in a whole tree with room for `count` boxes.
    pub fn first_leaf(count: usize) -> usize {
        let depth = (count.max(2) - 1).ilog(FAN_OUT) + 1;
        (FAN_OUT.pow(depth) - 1) / (FAN_OUT - 1)
    }

    /// An index without kept boxes.
    pub fn new(recording: &mut Recording, ranked: &Buffer, params: NmsParams) -> Result<Self> {
        let count = params.count as usize;
        let mut order = ranked.clone();
        for key_part in 0..2 + params.has_groups {
            let tiles = ORDER.with(NmsParams { key_part, ..params }).read(ranked).read(&order);
            order = sort(recording, "boxes", tiles, count)?;
        }
        let leaves = recording.scratch("boxes", 4 * count)?;
        LEAVES.with(params).read(&order).write(&leaves).run(recording, count.div_ceil(THREADS))?;
        // The parent of the last leaf is the last node in use.
        let words = NODE_WORDS * (params.first_leaf as usize + count - 1).div_ceil(FAN_OUT).max(1);
        let nodes = recording.scratch("boxes", 4 * words)?;
        fill(recording, &nodes, 0..words, 0)?;
        Ok(Self { order, leaves, nodes })
    }

    /// The `places` of `state.wgsl`.
    pub fn places(&self, recording: &mut Recording, params: NmsParams, chunk: usize) -> Result<Buffer> {
        sort_runs(recording, "boxes", PLACE.with(params).read(&self.leaves), params.count as usize, chunk)
    }

    /// Drops the chunk's boxes that kept ones suppress, and returns the list of those whose search was too long.
    pub fn search(&self, recording: &mut Recording, state: &State, params: NmsParams) -> Result<Buffer> {
        let length = params.chunk_length as usize;
        let unfinished = recording.scratch("boxes", 8 * length)?;
        let search = if state.kind == BoxKind::Rotated { &SEARCH_ROTATED } else { &SEARCH }.with(params);
        let search = search.read(&state.ranked).read(&state.places).read(&self.order).read(&self.nodes);
        recording.spend(length as u64 * MAX_STEPS * NODE_WORDS as u64);
        search
            .write(&state.verdicts)
            .write(&state.tallies)
            .write(&unfinished)
            .run(recording, length.div_ceil(THREADS))?;
        Ok(unfinished)
    }

    pub fn insert_kept(&self, recording: &mut Recording, state: &State, params: NmsParams) -> Result<()> {
        let insert = if state.kind == BoxKind::Rotated { &INSERT_ROTATED } else { &INSERT }.with(params);
        let insert = insert.read(&state.ranked).read(&state.kept_ranks).read(&self.leaves).write(&self.nodes);
        insert.run(recording, (params.chunk_length as usize).div_ceil(THREADS))
    }
}
