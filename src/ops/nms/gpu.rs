//! The boxes are sorted by rank and then settled a chunk at a time, so memory is linear in their number. For each
//! chunk: drop what the boxes kept so far suppress, link the rest to the better boxes of the chunk that would suppress
//! them, decide along those links, and append the kept ones.

use super::{NmsOptions, NmsOutput};
use crate::error::Result;
use crate::primitives::{THREADS, sort, sort_runs};
use crate::runtime::{Buffer, Recording, kernel, params};
use crate::tensor::Tensor;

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
        iou_threshold: f32,
        inclusive: u32,
        offset: f32,
        has_scores: u32,
        has_groups: u32,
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
kernel!(PREPARE: NmsParams = ["common/exact", "nms/state", "nms/iou", "nms/prepare"]);
kernel!(PLACE: NmsParams = ["nms/state", "nms/place", "primitives/sort_tiles"]);
kernel!(OVERLAP: NmsParams = ["common/exact", "nms/state", "nms/iou", "nms/overlap"]);
kernel!(SWEEP: NmsParams = ["nms/state", "nms/settle", "nms/sweep"]);
kernel!(WALK: NmsParams = ["nms/state", "nms/settle", "nms/walk"]);
kernel!(EMIT: NmsParams = ["common/workgroup_scan", "nms/state", "nms/emit"]);

pub fn nms(
    recording: &mut Recording,
    boxes: &Tensor<f32>,
    scores: Option<&Tensor<f32>>,
    groups: Option<&Tensor<i32>>,
    count: usize,
    options: &NmsOptions,
) -> Result<NmsOutput<Tensor<i32>>> {
    let max_output = options.max_output.min(count);
    let keep = recording.output(&[max_output])?;
    let owner = recording.output(&[if options.owner { count } else { 0 }])?;
    let link_bytes = |chunk: usize| 8 * chunk * chunk.div_ceil(32);
    let fits = |&chunk: &usize| link_bytes(chunk) <= recording.device().buffer_limit();
    let chunk = CHUNKS.into_iter().find(fits).expect("the smallest buffer limit holds the smallest chunk");
    // One count of kept boxes before each chunk, and one after the last.
    let kept_counts = recording.slots(count.div_ceil(chunk) + 1);
    let is_placed = count > WORTH_PLACING;
    let params = NmsParams {
        count: count as u32,
        iou_threshold: options.iou_threshold,
        inclusive: options.inclusive.into(),
        offset: options.offset,
        has_scores: scores.is_some().into(),
        has_groups: groups.is_some().into(),
        has_score_threshold: options.score_threshold.is_some().into(),
        score_threshold: options.score_threshold.unwrap_or_default(),
        max_output: max_output as u32,
        wants_owner: options.owner.into(),
        extent_slot: recording.slots(4).index(),
        is_placed: is_placed.into(),
        ..Default::default()
    };

    // The boxes stand in for absent inputs, which the kernels do not read.
    let boxes = boxes.whole("boxes")?;
    let scores = scores.map(|scores| scores.whole("scores")).transpose()?;
    let groups = groups.map_or(Ok(boxes), |groups| groups.whole("groups"))?;
    let ranking = match scores {
        Some(scores) => sort(recording, "boxes", RANK.with(params).read(scores), count)?,
        None => boxes.clone(),
    };
    let ranked = recording.scratch("boxes", 48 * count)?;
    let verdicts = recording.scratch("boxes", 8 * count.div_ceil(32))?;
    let tallies = recording.scratch("boxes", 8 * count)?;
    let prepare = PREPARE.with(params).read(boxes).read(groups).read(&ranking);
    prepare.write(&ranked).write(&verdicts).write(&tallies).run(recording, count.div_ceil(THREADS))?;
    let places = match is_placed {
        true => sort_runs(recording, "boxes", PLACE.with(params).read(&ranked), count, chunk)?,
        false => ranking,
    };
    let links = recording.scratch("boxes", link_bytes(chunk.min(count)))?;
    let kept_ranks = recording.scratch("boxes", 4 * max_output)?;

    let state = State { ranked, verdicts, tallies, links, kept_ranks };
    for (index, start) in (0..count).step_by(chunk).enumerate() {
        if start >= LONG_JOB {
            recording.break_submission();
        }
        let params = NmsParams {
            chunk_start: start as u32,
            chunk_length: chunk.min(count - start) as u32,
            kept_slot: kept_counts.plus(index).index(),
            ..params
        };
        state.find_overlaps(recording, params, &places)?;
        state.settle(recording, params, keep.whole("keep")?, owner.whole("owner")?)?;
    }
    let keep = keep.counted_by(0, Some(kept_counts.plus(count.div_ceil(chunk))));
    Ok(NmsOutput { keep, owner: options.owner.then_some(owner) })
}

/// The buffers that `state.wgsl` describes.
struct State {
    ranked: Buffer,
    verdicts: Buffer,
    tallies: Buffer,
    links: Buffer,
    kept_ranks: Buffer,
}

impl State {
    fn find_overlaps(&self, recording: &mut Recording, params: NmsParams, places: &Buffer) -> Result<()> {
        let length = params.chunk_length as usize;
        let most_kept = params.chunk_start.min(params.max_output) as usize;
        for (against_kept, rivals) in [(true, most_kept), (false, length)] {
            let spans = rivals.div_ceil(SPAN);
            let span_step = spans.min(WORKGROUPS_PER_BLOCK).max(spans.div_ceil(SPANS_PER_WORKGROUP));
            let overlap = OVERLAP.with(NmsParams { span_step: span_step as u32, ..params });
            let overlap = overlap.constant("AGAINST_KEPT", against_kept).constant("GROUPED", params.has_groups);
            let overlap = overlap.read(&self.ranked).read(places).read(&self.kept_ranks);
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
