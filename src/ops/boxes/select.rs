//! The last steps of a detector's head on the device: rank each image's candidates, suppress, and list the kept ones.
//!
//! An image keeps few boxes, so one workgroup settles it and stops when they are found. Nothing depends on a count
//! that the host has yet to learn, and the outputs have room only for the cap.

use crate::error::{Result, require, within_limit};
use crate::primitives::{THREADS, sort_runs};
use crate::runtime::{Buffer, Device, Recording, Work, kernel};
use crate::tensor::{Rows, Tensor};
use crate::wgsl::boxes::select::job::Params as SelectParams;

/// The size of `Candidate` in `candidate.wgsl`.
const CANDIDATE_BYTES: usize = 32;
const MAX_IMAGES: usize = 1 << 16;
/// Each candidate meets every kept box of its image.
const MAX_OUTPUT: usize = 1 << 14;
/// In one image, as in `nms`, and in all.
const MAX_CANDIDATES: [usize; 2] = [1 << 21, 1 << 26];
/// The most loop iterations in which a tile settles itself.
const STEPS_IN_TILE: usize = 11 * THREADS;

kernel!(RANK: SelectParams = "boxes/select/rank");
kernel!(SUPPRESS: SelectParams = "boxes/select/suppress");
kernel!(EMIT: SelectParams = "boxes/select/emit");

#[derive(Clone, Copy)]
pub struct Selection {
    pub images: usize,
    /// In each image.
    pub candidates: usize,
    iou_threshold: f32,
    max_output: usize,
}

/// The kept boxes, image after image and best first.
pub struct Selected {
    pub rows: Rows,
    /// The place of each among all the candidates.
    pub picks: Buffer,
    pub rois: Tensor<f32>,
    pub scores: Tensor<f32>,
    pub counts: Tensor<i32>,
}

impl Selection {
    pub fn new(images: usize, candidates: usize, iou_threshold: f32, max_output: usize) -> Result<Self> {
        require!((0.0..=1.0).contains(&iou_threshold), "iou_threshold must be from 0 to 1, but is {iou_threshold}");
        within_limit("the number of images", images, MAX_IMAGES)?;
        within_limit("the number of candidates in an image", candidates, MAX_CANDIDATES[0])?;
        within_limit("the number of candidates in all images", images.saturating_mul(candidates), MAX_CANDIDATES[1])?;
        let max_output = max_output.min(candidates);
        within_limit("max_output, as far as an image can fill it,", max_output, MAX_OUTPUT)?;
        Ok(Self { images, candidates, iou_threshold, max_output })
    }

    /// The most rows that the outputs can have.
    pub fn room(&self) -> usize {
        self.images * self.max_output
    }

    pub fn check_room(&self, device: &Device) -> Result<()> {
        device.check_fits("the candidates of all images", &[CANDIDATE_BYTES, self.images, self.candidates.max(1)])?;
        device.check_fits("their ranking", &[8, self.images, self.candidates.next_multiple_of(THREADS)])
    }

    /// For the head's own kernels to fill.
    pub fn allocate_candidates(&self, recording: &mut Recording) -> Result<Buffer> {
        recording.scratch("the candidates", CANDIDATE_BYTES * self.images * self.candidates)
    }

    pub fn record(&self, recording: &mut Recording, candidates: &Buffer) -> Result<Selected> {
        let total = recording.slots(1);
        let found = Selected {
            rows: Rows { capacity: self.room(), slot: Some(total) },
            picks: recording.scratch("the kept boxes", 4 * self.room())?,
            rois: recording.output(&[self.room(), 5])?.counted_by(0, Some(total)),
            scores: recording.output(&[self.room()])?.counted_by(0, Some(total)),
            counts: recording.output(&[self.images])?,
        };
        let counts = found.counts.whole("counts")?;
        if self.room() == 0 {
            crate::primitives::fill(recording, counts, 0..self.images, 0)?;
            return Ok(found);
        }
        let stride = self.candidates.next_multiple_of(THREADS);
        let params = SelectParams {
            count: (self.images * stride) as u32,
            stride: stride as u32,
            images: self.images as u32,
            candidates: self.candidates as u32,
            max_output: self.max_output as u32,
            iou_threshold: self.iou_threshold,
            total_slot: total.index(),
            ..Default::default()
        };
        let tiles = RANK.with(params).read("candidates", candidates);
        let ranking = sort_runs(recording, "the candidates", tiles, self.images * stride, stride)?;

        let kept = recording.scratch("the kept boxes", 4 * self.room())?;
        let (tiles, steps) = (stride / THREADS, self.max_output + STEPS_IN_TILE);
        // Even a small GPU runs this many images side by side. A tile nearly always settles in a few rounds.
        let work = Work::LoneSteps((self.images.div_ceil(16) * (self.max_output + 2 * THREADS)) as u64);
        let at_once = (recording.device().adapter().loop_budget() / steps).min(recording.device().most_items(work));
        for first in (0..tiles).step_by(at_once) {
            let end = tiles.min(first + at_once);
            recording.spend(end - first, work);
            let suppress = SUPPRESS.with(SelectParams { first_tile: first as u32, end_tile: end as u32, ..params });
            let suppress = suppress.read("candidates", candidates).read("ranking", &ranking);
            suppress.write("kept", &kept).write("counts", counts).run(recording, self.images)?;
        }

        let emit = EMIT.with(params).read("candidates", candidates).read("kept", &kept).read("counts", counts);
        emit.write("picks", &found.picks)
            .write("rois", found.rois.whole("rois")?)
            .write("scores", found.scores.whole("scores")?)
            .run(recording, self.images * self.max_output.div_ceil(THREADS))?;
        Ok(found)
    }
}

/// Refuses a list that has neither one entry for all images nor one for each.
pub fn check_one_for_each_image(name: &str, entries: usize, images: usize) -> Result<()> {
    require!(
        entries == 1 || entries == images,
        "there must be one of {name} for all images, or one for each of the {images}, but there are {entries}"
    );
    Ok(())
}
