//! A small job tests every pair, in the order of the output. In a large one, each point searches a tree of the boxes,
//! and the pairs that they find are sorted.

use super::{BoxMembersOptions, Finish, too_many_members};
use crate::error::Result;
use crate::ops::points::clouds::Clouds;
use crate::ops::points::search::{Search, SearchParams};
use crate::ops::points::tree::{Tree, frames};
use crate::primitives::{THREADS, scan, sort};
use crate::runtime::{Buffer, Recording, Slot, Work, kernel};
use crate::tensor::Tensor;
use crate::wgsl::points::box_members::members::Params as MemberParams;

/// Up to this many pairs are all tested, and all have room.
const FEW_PAIRS: usize = 1 << 22;
const MEMBERS: &str = "the members of the boxes";

scan!(EVERY_PAIR: MemberParams = "points/box_members/every_pair");
kernel!(WALK: SearchParams = "points/box_members/collect_by_walking");
kernel!(SWEEP: SearchParams = "points/box_members/collect_by_sweeping");
kernel!(SORT_PAIRS: MemberParams = "points/box_members/sort_pairs");
kernel!(EMIT: MemberParams = "points/box_members/emit");

pub fn box_members(
    recording: &mut Recording,
    [points, boxes]: [&Buffer; 2],
    clouds: &Clouds,
    options: &BoxMembersOptions,
    finish: Option<Finish<'_>>,
) -> Result<Tensor<i32>> {
    let (device, pairs) = (recording.device().clone(), clouds.pairs());
    if pairs == 0 {
        let none = recording.slots(1);
        return Ok(recording.output(&[0, 3])?.counted_by(0, Some(none)));
    }
    let job = Job { points, boxes, clouds, options };
    if pairs <= FEW_PAIRS.min(device.buffer_limit() / 12).min(options.limit()) {
        return job.test_every_pair(recording);
    }
    let limit = options.limit().min(device.buffer_limit() / 8);
    // Nothing may wait in a browser.
    let Some(finish) = finish.filter(|_| !cfg!(target_family = "wasm")) else {
        let limit = options.max_members.map_or(limit.min(FEW_PAIRS.max(clouds.queries())), |_| limit);
        let (frames, tree) = job.tree(recording)?;
        return job.list(recording, (&frames, &tree), pairs.min(limit));
    };
    let mut counting = device.record();
    let (frames, tree) = job.tree(&mut counting)?;
    let (_, count) = job.collect(&mut counting, &tree, [0, limit])?;
    let outcome = counting.outcome().clone();
    let count = outcome.length(count);
    finish(counting)?;
    job.list(recording, (&frames, &tree), outcome.value(&count).expect("the count has finished"))
}

struct Job<'a> {
    points: &'a Buffer,
    boxes: &'a Buffer,
    clouds: &'a Clouds,
    options: &'a BoxMembersOptions,
}

impl<'a> Job<'a> {
    fn params(&self, count: Slot) -> MemberParams {
        MemberParams {
            grid: self.options.grid.map(|cells| cells as u32),
            count_slot: count.index(),
            ..Default::default()
        }
    }

    fn test_every_pair(&self, recording: &mut Recording) -> Result<Tensor<i32>> {
        let (pairs, count, table) = (self.clouds.pairs(), recording.slots(1), self.clouds.upload(recording)?);
        let output = recording.output(&[pairs, 3])?.counted_by(0, Some(count));
        let frames = frames(recording, self.boxes, self.clouds.items(), self.options.margin)?;
        let (members, clouds) = (output.whole("members")?, self.clouds.count() as u32);
        let params = MemberParams { segments: 1, items: pairs as u32, clouds, ..self.params(count) };
        EVERY_PAIR.run(recording, 1, pairs, |half| {
            let half = half.with(params).read("clouds", &table).read("points", self.points).read("boxes", self.boxes);
            half.read("frames", &frames).write("members", members)
        })?;
        Ok(output)
    }

    fn tree(&self, recording: &mut Recording) -> Result<(Buffer, Tree<'a>)> {
        let frames = frames(recording, self.boxes, self.clouds.items(), self.options.margin)?;
        let tree = Tree::of_boxes(recording, [self.boxes, &frames], self.clouds)?;
        Ok((frames, tree))
    }

    /// The first `room` pairs that are found, in any order, and the count of all. Past `limit`, the recording fails.
    fn collect(&self, recording: &mut Recording, tree: &Tree<'_>, [room, limit]: [usize; 2]) -> Result<(Buffer, Slot)> {
        let (pairs, count) = (recording.scratch(MEMBERS, 8 * room)?, recording.slots(1));
        let params = SearchParams {
            room: room as u32,
            limit: limit as u32,
            count_slot: count.index(),
            fault_slot: recording.watch_rows(&pairs, 0, move |_, _| too_many_members(limit)).index(),
            ..Default::default()
        };
        let search = Search { tree, queries: self.points, query_cells: None, kernels: [&WALK, &SWEEP], params };
        search.run(recording, 0..self.clouds.queries(), |kernel, params| kernel.with(params).write("pairs", &pairs))?;
        Ok((pairs, count))
    }

    fn list(
        &self,
        recording: &mut Recording,
        (frames, tree): (&Buffer, &Tree<'_>),
        room: usize,
    ) -> Result<Tensor<i32>> {
        let (mut pairs, count) = self.collect(recording, tree, [room; 2])?;
        let params = MemberParams { count: room as u32, ..self.params(count) };
        // Each sort swaps key and value: by point first, and then stably by box.
        for _ in 0..2 {
            pairs = sort(recording, MEMBERS, SORT_PAIRS.with(params).read("pairs", &pairs), room)?;
        }
        let output = recording.output(&[room, 3])?.counted_by(0, Some(count));
        for part in output.parts("a row of members", 3)? {
            let params = MemberParams { first: part.range.start as u32, count: part.range.end as u32, ..params };
            let emit = EMIT.with(params).read("pairs", &pairs).read("points", self.points).read("boxes", self.boxes);
            recording.spend(part.range.len(), Work::Loads(32));
            let emit = emit.read("frames", frames).write("members", &part.buffer);
            emit.run(recording, part.range.len().div_ceil(THREADS))?;
        }
        Ok(output)
    }
}
