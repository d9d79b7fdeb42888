//! The buffers of a running NMS, and the steps that settle one chunk.

use crate::error::Result;
use crate::ops::boxes::BoxKind;
use crate::primitives::THREADS;
use crate::runtime::{Buffer, Recording, kernel};
use crate::wgsl::boxes::nms::overlap::SPAN as MAX_SPAN;
pub use crate::wgsl::boxes::nms::state::Params as NmsParams;

/// The most spans that one workgroup goes through, which bounds its loops.
const SPANS_PER_WORKGROUP: usize = 16;

kernel!(OVERLAP: NmsParams = "boxes/nms/overlap" + "boxes/nms/upright");
kernel!(OVERLAP_ROTATED: NmsParams = "boxes/nms/overlap" + "boxes/nms/rotated");
kernel!(SWEEP: NmsParams = "boxes/nms/sweep");
kernel!(WALK: NmsParams = "boxes/nms/walk");
kernel!(EMIT: NmsParams = "boxes/nms/emit");

/// See `link_at` in `state.wgsl`.
pub fn link_bytes(chunk: usize) -> usize {
    let words = chunk.div_ceil(32);
    8 * 16 * words * (words + 1)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rivals {
    Kept,
    OfChunk,
}

/// The buffers that `state.wgsl` describes.
pub struct State {
    pub kind: BoxKind,
    pub ranked: Buffer,
    pub places: Buffer,
    pub verdicts: Buffer,
    pub tallies: Buffer,
    pub kept_ranks: Buffer,
    pub links: Buffer,
}

impl State {
    pub fn find_overlaps(
        &self,
        recording: &mut Recording,
        params: NmsParams,
        rivals: Rivals,
        places: &Buffer,
    ) -> Result<()> {
        let (kernel, work_of_pair) = if self.kind == BoxKind::Rotated { (&OVERLAP_ROTATED, 16) } else { (&OVERLAP, 1) };
        let length = params.chunk_length as usize;
        let count = if rivals == Rivals::Kept { params.chunk_start.min(params.max_output) as usize } else { length };
        // A chunk has too few blocks of boxes to fill a GPU, so several workgroups share the rivals of each.
        let sharers = if recording.device().adapter().is_software() { 2 } else { 32 };
        let span = (length / sharers).next_power_of_two().clamp(32, MAX_SPAN);
        let span = if rivals == Rivals::Kept { MAX_SPAN } else { span };
        let spans = count.div_ceil(span);
        let span_step = spans.min(sharers).max(spans.div_ceil(SPANS_PER_WORKGROUP));
        let params = NmsParams { span: span as u32, span_step: span_step as u32, ..params };
        let work = length as u64 * count as u64 * work_of_pair;
        recording.run_paced(length.div_ceil(THREADS) * span_step, work, |first_workgroup| {
            let overlap = kernel.with(NmsParams { first_workgroup, ..params });
            let overlap =
                overlap.constant("AGAINST_KEPT", rivals == Rivals::Kept).constant("GROUPED", params.has_groups);
            let overlap =
                overlap.read("ranked", &self.ranked).read("places", places).read("kept_ranks", &self.kept_ranks);
            overlap.write("verdicts", &self.verdicts).write("tallies", &self.tallies).write("links", &self.links)
        })
    }

    pub fn settle(&self, recording: &mut Recording, params: NmsParams, keep: &Buffer, owner: &Buffer) -> Result<()> {
        let blocks = (params.chunk_length as usize).div_ceil(THREADS);
        for (kernel, workgroups) in [(&SWEEP, blocks), (&WALK, 1)] {
            kernel
                .with(params)
                .read("tallies", &self.tallies)
                .read("links", &self.links)
                .write("verdicts", &self.verdicts)
                .run(recording, workgroups)?;
        }
        let emit = EMIT
            .with(params)
            .read("ranked", &self.ranked)
            .read("tallies", &self.tallies)
            .read("links", &self.links)
            .read("verdicts", &self.verdicts);
        emit.write("kept_ranks", &self.kept_ranks).write("keep", keep).write("owner", owner).run(recording, blocks)
    }
}
