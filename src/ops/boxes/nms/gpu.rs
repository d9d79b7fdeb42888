//! The boxes are sorted by rank and then settled a chunk at a time, so memory is linear in their number. For each
//! chunk: drop what the boxes kept so far suppress, link the rest to the better boxes of the chunk that would suppress
//! them, decide along those links, and append the kept ones. In a long job an index finds the kept boxes that matter,
//! so that time is linear too.

use std::ops::Range;

use super::caps::List;
use super::index::Index;
use super::state::{NmsParams, Rivals, State, link_bytes};
use super::{NmsOptions, NmsOutput};
use crate::error::{Result, within_limit};
use crate::ops::boxes::BoxKind;
use crate::primitives::{THREADS, sort_runs};
use crate::runtime::{Buffer, Device, Recording, kernel};
use crate::tensor::{Rows, Tensor};
use crate::wgsl::boxes::nms::state::MAX_CHUNK;

/// The lengths of a chunk, each a run that the sort can stop at.
const CHUNKS: [usize; 3] = [MAX_CHUNK, 2048, 256];
/// The size of `Ranked` in `state.wgsl`.
const RECORD_BYTES: usize = 48;
/// Above this many boxes, ordering them by position saves more than it costs.
const WORTH_PLACING: usize = 10_000;
/// Under a low `max_output`, a first chunk of this many boxes for each that is wanted usually fills the output.
const FIRST_CHUNK_PER_OUTPUT: usize = 4;

kernel!(RANK: NmsParams = "boxes/nms/rank");
kernel!(PREPARE: NmsParams = "boxes/nms/prepare" + "boxes/nms/upright");
kernel!(PREPARE_ROTATED: NmsParams = "boxes/nms/prepare" + "boxes/nms/rotated");
kernel!(PLACE: NmsParams = "boxes/nms/place");

pub struct Inputs<'a> {
    pub kind: BoxKind,
    pub boxes: &'a Buffer,
    pub scores: Option<&'a Buffer>,
    pub groups: Option<&'a Buffer>,
    pub rows: Rows,
}

/// The boxes that get a record. Where the candidates are the best ranks, the others need none unless they are to get
/// an owner.
fn count_settled(count: usize, has_groups: bool, options: &NmsOptions) -> usize {
    if has_groups || options.owner { count } else { options.max_candidates_per_group.min(count) }
}

pub fn check_fits(device: &Device, kind: BoxKind, count: usize, has_groups: bool, options: &NmsOptions) -> Result<()> {
    let (what, limit) = ("the number of boxes, for the buffers of this device,", device.buffer_limit());
    within_limit(what, count_settled(count, has_groups, options), limit / RECORD_BYTES)?;
    within_limit(what, count, limit / (4 * kind.columns()))
}

/// The ranks of each chunk.
fn cut_into_chunks(settled: usize, first: usize, chunk: usize) -> Vec<Range<usize>> {
    let later = (first..settled).step_by(chunk).map(|start| start..settled.min(start + chunk));
    std::iter::once(0..first.min(settled)).chain(later).filter(|ranks| !ranks.is_empty()).collect()
}

pub fn nms(recording: &mut Recording, inputs: &Inputs<'_>, options: &NmsOptions) -> Result<NmsOutput<Tensor<i32>>> {
    let count = inputs.rows.capacity;
    // Caps on several groups come afterwards, and the cap on all of them must then wait too.
    let capped_groups = inputs.groups.filter(|_| options.max_output_per_group < count);
    let max_output = capped_groups.map_or(options.max_output.min(options.max_output_per_group), |_| count).min(count);
    let keep = recording.output(&[max_output])?;
    let owner = recording.output(&[if options.owner { count } else { 0 }])?.counted_by(0, inputs.rows.slot);
    let settled = count_settled(count, inputs.groups.is_some(), options);
    let is_software = recording.device().adapter().is_software();
    // In a long job a software adapter gains nothing from long chunks, and their links would be most of its memory.
    let longest = if is_software && settled > 2 * CHUNKS[0] { CHUNKS[1] } else { CHUNKS[0] };
    let fits = |&chunk: &usize| chunk <= longest && link_bytes(chunk) <= recording.device().buffer_limit();
    let chunk = CHUNKS.into_iter().find(fits).expect("the smallest buffer limit holds the smallest chunk");
    let enough = (FIRST_CHUNK_PER_OUTPUT * max_output).next_multiple_of(THREADS).max(CHUNKS[1] / 2);
    let first_chunk = if enough <= CHUNKS[1] && settled > 4 * enough { enough.min(chunk) } else { chunk };
    let chunks = cut_into_chunks(settled, first_chunk, chunk);
    // A GPU meets every kept box so fast that the index pays only later.
    let worth_searching = chunk * if is_software { 2 } else { 16 };
    let has_index = first_chunk == chunk && settled.min(max_output) > worth_searching;
    let is_placed = has_index || (first_chunk == chunk && settled > WORTH_PLACING);
    // One count of kept boxes before each chunk, and one after the last.
    let kept_counts = recording.slots(chunks.len() + 1);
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
        extent_slot: if is_placed && !has_index { recording.slots(4).index() } else { 0 },
        is_placed: is_placed.into(),
        worth_searching: worth_searching as u32,
        first_leaf: if has_index { Index::first_leaf(settled) as u32 } else { 0 },
        ..Default::default()
    };

    // The boxes stand in for absent inputs, which the kernels do not read. Without scores the rows need no merging.
    let tiles = RANK.with(params).read("scores", inputs.scores.unwrap_or(inputs.boxes));
    let ranking = sort_runs(recording, "boxes", tiles, count, if inputs.scores.is_some() { count } else { THREADS })?;
    let params = NmsParams { count: settled as u32, ..params };
    let (state, index) = prepare(recording, inputs, &ranking, params, chunk, options.max_candidates_per_group)?;
    for (number, ranks) in chunks.iter().enumerate() {
        let params = NmsParams {
            chunk_start: ranks.start as u32,
            chunk_length: ranks.len() as u32,
            kept_slot: kept_counts.plus(number).index(),
            ..params
        };
        match index.as_ref().filter(|_| ranks.start > 0) {
            Some(index) => index.drop_suppressed(recording, &state, params)?,
            None => state.find_overlaps(recording, params, Rivals::Kept, &state.places)?,
        }
        state.find_overlaps(recording, params, Rivals::OfChunk, &state.places)?;
        state.settle(recording, params, keep.whole("keep")?, owner.whole("owner")?)?;
        if let Some(index) = index.as_ref().filter(|_| ranks.end < settled) {
            index.insert_kept(recording, &state, params)?;
        }
    }

    let kept = Some(kept_counts.plus(chunks.len()));
    let owner = options.owner.then_some(owner);
    let Some(groups) = capped_groups else { return Ok(NmsOutput { keep: keep.counted_by(0, kept), owner }) };
    let list = List { entries: keep.whole("keep")?, entry_words: 1, length: Rows { capacity: count, slot: kept } };
    let owners = owner.as_ref().map(|owner| owner.whole("owner")).transpose()?;
    Ok(NmsOutput { keep: list.cap_output(recording, groups, options, owners)?, owner })
}

fn prepare(
    recording: &mut Recording,
    inputs: &Inputs<'_>,
    ranking: &Buffer,
    params: NmsParams,
    chunk: usize,
    max_candidates: usize,
) -> Result<(State, Option<Index>)> {
    let count = params.count as usize;
    let mut is_allowed = ranking.clone();
    if params.has_candidate_cap != 0 {
        let list = List { entries: ranking, entry_words: 2, length: Rows { capacity: count, slot: None } };
        is_allowed = list.within_cap(recording, inputs.groups, max_candidates)?;
    }
    let ranked = recording.scratch("boxes", RECORD_BYTES * count)?;
    let verdicts = recording.scratch("boxes", 8 * count.div_ceil(32))?;
    let tallies = recording.scratch("boxes", 8 * count)?;
    let prepare = if inputs.kind == BoxKind::Rotated { &PREPARE_ROTATED } else { &PREPARE }.with(params);
    let prepare = prepare
        .read("boxes", inputs.boxes)
        .read("groups", inputs.groups.unwrap_or(inputs.boxes))
        .read("ranking", ranking);
    prepare
        .write("ranked", &ranked)
        .write("verdicts", &verdicts)
        .write("tallies", &tallies)
        .read("is_allowed", &is_allowed)
        .run(recording, count.div_ceil(THREADS))?;
    let index = (params.first_leaf != 0).then(|| Index::new(recording, &ranked, params)).transpose()?;
    let places = match &index {
        Some(index) => index.places(recording, params, chunk)?,
        None if params.is_placed == 0 => ranking.clone(),
        None => sort_runs(recording, "boxes", PLACE.with(params).read("ranked", &ranked), count, chunk)?,
    };
    let links = recording.scratch("boxes", link_bytes(chunk.min(count)))?;
    let kept_ranks = recording.scratch("boxes", 4 * params.max_output as usize)?;
    Ok((State { kind: inputs.kind, ranked, places, verdicts, tallies, kept_ranks, links }, index))
}
