//! The boxes are sorted by rank and then settled a chunk at a time, so memory is linear in their number. For each
//! chunk: drop what the boxes kept so far suppress, link the rest to the better boxes of the chunk that would suppress
//! them, decide along those links, and append the kept ones.

use super::caps::List;
use super::{NmsOptions, NmsOutput};
use crate::error::Result;
use crate::ops::boxes::BoxKind;
use crate::primitives::{THREADS, sort_runs};
use crate::runtime::{Buffer, Recording, kernel, params};
use crate::tensor::{Rows, Tensor};

/// The lengths of a chunk, each a run that the sort can stop at. The first is `MAX_CHUNK` in `state.wgsl`.
const CHUNKS: [usize; 3] = [16_384, 2048, 256];
/// `SPAN` in `overlap.wgsl`.
const SPAN: usize = 512;
/// The most spans that one workgroup goes through, which bounds its loops.
const SPANS_PER_WORKGROUP: usize = 16;
/// How many workgroups share the rivals of one block of boxes, where that bound allows.
const WORKGROUPS_PER_BLOCK: usize = 32;
/// Above this many boxes, ordering them by position saves more than it costs.
const WORTH_PLACING: usize = 10_000;
/// From this rank on, each chunk is a submission of its own.
const LONG_JOB: usize = 1 << 17;

params! {
    struct NmsParams {
        count: u32,
        rows_slot: u32,
        iou_threshold: f32,
        inclusive: u32,
        offset: f32,
        has_scores: u32,
        has_groups: u32,
        has_candidate_cap: u32,
        has_score_threshold: u32,
        score_threshold: f32,
        max_output: u32,
        wants_owner: u32,
        extent_slot: u32,
        is_placed: u32,
        chunk_start: u32,
        chunk_length: u32,
        kept_slot: u32,
        span_step: u32,
    }
}

kernel!(RANK: NmsParams = ["nms/state", "nms/rank", "primitives/sort_tiles"]);
kernel!(PREPARE: NmsParams = ["common/exact", "box_iou/upright", "nms/state", "nms/upright", "nms/prepare"]);
kernel!(PREPARE_ROTATED: NmsParams = [
    "common/exact", "common/trigonometry", "box_iou/rotated", "nms/state", "nms/rotated", "nms/prepare",
]);
kernel!(PLACE: NmsParams = ["nms/state", "nms/place", "primitives/sort_tiles"]);
kernel!(OVERLAP: NmsParams = ["common/exact", "box_iou/upright", "nms/state", "nms/upright", "nms/overlap"]);
kernel!(OVERLAP_ROTATED: NmsParams = [
    "common/exact", "common/trigonometry", "box_iou/rotated", "nms/state", "nms/rotated", "nms/overlap",
]);
kernel!(SWEEP: NmsParams = ["nms/state", "nms/settle", "nms/sweep"]);
kernel!(WALK: NmsParams = ["nms/state", "nms/settle", "nms/walk"]);
kernel!(EMIT: NmsParams = ["common/workgroup_scan", "nms/state", "nms/emit"]);

pub struct Inputs<'a> {
    pub kind: BoxKind,
    pub boxes: &'a Buffer,
    pub scores: Option<&'a Buffer>,
    pub groups: Option<&'a Buffer>,
    pub rows: Rows,
}

pub fn nms(recording: &mut Recording, inputs: &Inputs<'_>, options: &NmsOptions) -> Result<NmsOutput<Tensor<i32>>> {
    let count = inputs.rows.capacity;
    // Caps on several groups come afterwards, and the cap on all of them must then wait too.
    let capped_groups = inputs.groups.filter(|_| options.max_output_per_group < count);
    let max_output = capped_groups.map_or(options.max_output.min(options.max_output_per_group), |_| count).min(count);
    let keep = recording.output(&[max_output])?;
    let owner = recording.output(&[if options.owner { count } else { 0 }])?.counted_by(0, inputs.rows.slot);
    let fits = |&chunk: &usize| link_bytes(chunk) <= recording.device().buffer_limit();
    let chunk = CHUNKS.into_iter().find(fits).expect("the smallest buffer limit holds the smallest chunk");
    // Where the candidates are the best ranks, the others need no look unless they are to get an owner.
    let settled =
        if inputs.groups.is_none() && !options.owner { options.max_candidates_per_group.min(count) } else { count };
    // One count of kept boxes before each chunk, and one after the last.
    let kept_counts = recording.slots(settled.div_ceil(chunk) + 1);
    let params = NmsParams {
        count: count as u32,
        rows_slot: inputs.rows.slot_index(),
        iou_threshold: options.iou_threshold,
        inclusive: options.inclusive.into(),
        offset: options.offset,
        has_scores: inputs.scores.is_some().into(),
        has_groups: inputs.groups.is_some().into(),
        has_candidate_cap: (options.max_candidates_per_group < settled).into(),
        has_score_threshold: options.score_threshold.is_some().into(),
        score_threshold: options.score_threshold.unwrap_or_default(),
        max_output: max_output as u32,
        wants_owner: options.owner.into(),
        extent_slot: recording.slots(4).index(),
        is_placed: (settled > WORTH_PLACING).into(),
        ..Default::default()
    };

    // The boxes stand in for absent inputs, which the kernels do not read. Without scores the rows need no merging.
    let tiles = RANK.with(params).read(inputs.scores.unwrap_or(inputs.boxes));
    let ranking = sort_runs(recording, "boxes", tiles, count, if inputs.scores.is_some() { count } else { THREADS })?;
    let params = NmsParams { count: settled as u32, ..params };
    let state = State::new(recording, inputs, &ranking, params, chunk, options.max_candidates_per_group)?;
    for (index, start) in (0..settled).step_by(chunk).enumerate() {
        if start >= LONG_JOB {
            recording.break_submission();
        }
        let params = NmsParams {
            chunk_start: start as u32,
            chunk_length: chunk.min(settled - start) as u32,
            kept_slot: kept_counts.plus(index).index(),
            ..params
        };
        state.find_overlaps(recording, params, inputs.kind)?;
        state.settle(recording, params, keep.whole("keep")?, owner.whole("owner")?)?;
    }

    let kept = Some(kept_counts.plus(settled.div_ceil(chunk)));
    let owner = options.owner.then_some(owner);
    let Some(groups) = capped_groups else { return Ok(NmsOutput { keep: keep.counted_by(0, kept), owner }) };
    let list = List { entries: keep.whole("keep")?, entry_words: 1, length: Rows { capacity: count, slot: kept } };
    let owners = owner.as_ref().map(|owner| owner.whole("owner")).transpose()?;
    Ok(NmsOutput { keep: list.cap_output(recording, groups, options, owners)?, owner })
}

fn link_bytes(chunk: usize) -> usize {
    8 * chunk * chunk.div_ceil(32)
}

/// The buffers that `state.wgsl` describes.
struct State {
    ranked: Buffer,
    places: Buffer,
    verdicts: Buffer,
    tallies: Buffer,
    links: Buffer,
    kept_ranks: Buffer,
}

impl State {
    fn new(
        recording: &mut Recording,
        inputs: &Inputs<'_>,
        ranking: &Buffer,
        params: NmsParams,
        chunk: usize,
        max_candidates: usize,
    ) -> Result<Self> {
        let count = params.count as usize;
        let mut is_allowed = ranking.clone();
        if params.has_candidate_cap != 0 {
            let list = List { entries: ranking, entry_words: 2, length: Rows { capacity: count, slot: None } };
            is_allowed = list.within_cap(recording, inputs.groups, max_candidates)?;
        }
        let ranked = recording.scratch("boxes", 48 * count)?;
        let verdicts = recording.scratch("boxes", 8 * count.div_ceil(32))?;
        let tallies = recording.scratch("boxes", 8 * count)?;
        let prepare = if inputs.kind == BoxKind::Rotated { &PREPARE_ROTATED } else { &PREPARE }.with(params);
        let prepare = prepare.read(inputs.boxes).read(inputs.groups.unwrap_or(inputs.boxes)).read(ranking);
        prepare
            .write(&ranked)
            .write(&verdicts)
            .write(&tallies)
            .read(&is_allowed)
            .run(recording, count.div_ceil(THREADS))?;
        let places = match params.is_placed {
            0 => ranking.clone(),
            _ => sort_runs(recording, "boxes", PLACE.with(params).read(&ranked), count, chunk)?,
        };
        let links = recording.scratch("boxes", link_bytes(chunk.min(count)))?;
        let kept_ranks = recording.scratch("boxes", 4 * params.max_output as usize)?;
        Ok(Self { ranked, places, verdicts, tallies, links, kept_ranks })
    }

    fn find_overlaps(&self, recording: &mut Recording, params: NmsParams, kind: BoxKind) -> Result<()> {
        let kernel = if kind == BoxKind::Rotated { &OVERLAP_ROTATED } else { &OVERLAP };
        let length = params.chunk_length as usize;
        let most_kept = params.chunk_start.min(params.max_output) as usize;
        for (against_kept, rivals) in [(true, most_kept), (false, length)] {
            let spans = rivals.div_ceil(SPAN);
            let span_step = spans.min(WORKGROUPS_PER_BLOCK).max(spans.div_ceil(SPANS_PER_WORKGROUP));
            let overlap = kernel.with(NmsParams { span_step: span_step as u32, ..params });
            let overlap = overlap.constant("AGAINST_KEPT", against_kept).constant("GROUPED", params.has_groups);
            let overlap = overlap.read(&self.ranked).read(&self.places).read(&self.kept_ranks);
            let overlap = overlap.write(&self.verdicts).write(&self.tallies).write(&self.links);
            overlap.run(recording, length.div_ceil(THREADS) * span_step)?;
        }
        Ok(())
    }

    fn settle(&self, recording: &mut Recording, params: NmsParams, keep: &Buffer, owner: &Buffer) -> Result<()> {
        let blocks = (params.chunk_length as usize).div_ceil(THREADS);
        for (kernel, workgroups) in [(&SWEEP, blocks), (&WALK, 1)] {
            kernel
                .with(params)
                .read(&self.tallies)
                .read(&self.links)
                .write(&self.verdicts)
                .run(recording, workgroups)?;
        }
        let emit = EMIT.with(params).read(&self.ranked).read(&self.tallies).read(&self.links).read(&self.verdicts);
        emit.write(&self.kept_ranks).write(keep).write(owner).run(recording, blocks)
    }
}
