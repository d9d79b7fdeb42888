//! The tree of kept boxes that long jobs search: see `index.wgsl`.

use super::state::{NmsParams, Rivals, State};
use crate::error::Result;
use crate::ops::boxes::BoxKind;
use crate::primitives::{THREADS, fill, sort, sort_runs};
use crate::runtime::{Buffer, Recording, Work, kernel};
use crate::wgsl::boxes::nms::index::FAN_OUT;
use crate::wgsl::boxes::nms::search::MAX_STEPS;

/// Of a `Node` in `index.wgsl`.
const NODE_WORDS: usize = 12;

kernel!(ORDER: NmsParams = "boxes/nms/index_order");
kernel!(LEAVES: NmsParams = "boxes/nms/index_leaves");
kernel!(PLACE: NmsParams = "boxes/nms/index_place");
kernel!(INSERT: NmsParams = "boxes/nms/index_insert" + "boxes/nms/upright");
kernel!(INSERT_ROTATED: NmsParams = "boxes/nms/index_insert" + "boxes/nms/rotated");
kernel!(SEARCH: NmsParams = "boxes/nms/search" + "boxes/nms/upright");
kernel!(SEARCH_ROTATED: NmsParams = "boxes/nms/search" + "boxes/nms/rotated");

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
            let tiles = ORDER.with(NmsParams { key_part, ..params }).read("ranked", ranked).read("order", &order);
            order = sort(recording, "boxes", tiles, count)?;
        }
        let leaves = recording.scratch("boxes", 4 * count)?;
        LEAVES.with(params).read("order", &order).write("leaves", &leaves).run(recording, count.div_ceil(THREADS))?;
        // The parent of the last leaf is the last node in use.
        let words = NODE_WORDS * (params.first_leaf as usize + count - 1).div_ceil(FAN_OUT).max(1);
        let nodes = recording.scratch("boxes", 4 * words)?;
        fill(recording, &nodes, 0..words, 0)?;
        Ok(Self { order, leaves, nodes })
    }

    /// The `places` of `state.wgsl`.
    pub fn places(&self, recording: &mut Recording, params: NmsParams, chunk: usize) -> Result<Buffer> {
        sort_runs(recording, "boxes", PLACE.with(params).read("leaves", &self.leaves), params.count as usize, chunk)
    }

    /// Drops the chunk's boxes that kept ones suppress. Those whose search is too long then meet them all.
    pub fn drop_suppressed(&self, recording: &mut Recording, state: &State, params: NmsParams) -> Result<()> {
        let params = NmsParams { unfinished_slot: recording.slots(1).index(), ..params };
        let length = params.chunk_length as usize;
        let unfinished = recording.scratch("boxes", 8 * length)?;
        let search = if state.kind == BoxKind::Rotated { &SEARCH_ROTATED } else { &SEARCH }.with(params);
        let search = search
            .read("ranked", &state.ranked)
            .read("places", &state.places)
            .read("order", &self.order)
            .read("nodes", &self.nodes);
        recording.spend(length, Work::LoadsAtWorst((MAX_STEPS * NODE_WORDS) as u64));
        search
            .write("verdicts", &state.verdicts)
            .write("tallies", &state.tallies)
            .write("unfinished", &unfinished)
            .run(recording, length.div_ceil(THREADS))?;
        state.find_overlaps(recording, params, Rivals::Kept, &unfinished)
    }

    pub fn insert_kept(&self, recording: &mut Recording, state: &State, params: NmsParams) -> Result<()> {
        let insert = if state.kind == BoxKind::Rotated { &INSERT_ROTATED } else { &INSERT }.with(params);
        let insert = insert
            .read("ranked", &state.ranked)
            .read("kept_ranks", &state.kept_ranks)
            .read("leaves", &self.leaves)
            .write("nodes", &self.nodes);
        insert.run(recording, (params.chunk_length as usize).div_ceil(THREADS))
    }
}
