//! Bundle adjustment on the device.
//!
//! The host plans once, from the graph alone. An iteration then linearises the edges a batch of source frames at a
//! time, sums the poses' system block by block, and solves it. To move the depths it linearises each batch again:
//! keeping every pixel's derivatives would take more memory than the inputs do.

mod batch;
mod dissection;
mod pattern;
mod system;
mod table;

use std::ops::Range;

use super::problem::Problem;
use super::{BundleOutput, BundleTensors};
use crate::error::Result;
use crate::ops::slam::on_device::{Cameras, Tensors, place, rows_of};
use crate::primitives::{NONE, THREADS, convert};
use crate::runtime::{Buffer, Dispatch, Params, Recording, Work, kernel};
use crate::tensor::{Part, Tensor};
use crate::wgsl::slam::bundle_adjust::{assemble, couple, linearise, move_depths, move_poses, start};
use batch::{Arrays, Batch, DepthArrays, Planner, RECORD_BYTES, TERMS_BYTES};
use pattern::Pattern;
use system::System;
use table::Table;

kernel!(START: start::Params = "slam/bundle_adjust/start");
kernel!(LINEARISE: linearise::Params = "slam/bundle_adjust/linearise");
kernel!(COUPLE: couple::Params = "slam/bundle_adjust/couple");
kernel!(ASSEMBLE: assemble::Params = "slam/bundle_adjust/assemble");
kernel!(MOVE_DEPTHS: move_depths::Params = "slam/bundle_adjust/move_depths");
kernel!(MOVE_POSES: move_poses::Params = "slam/bundle_adjust/move_poses");

/// The work that so many records cost a kernel.
fn records(count: usize) -> Work {
    Work::Loads(24 * count as u64)
}

pub fn bundle_adjust(
    recording: &mut Recording,
    problem: &Problem,
    [poses, disps, intrinsics]: Tensors<'_>,
    [targets, weights]: [&Tensor<f32>; 2],
    [eta, sensor_disps]: [Option<&Tensor<f32>>; 2],
) -> Result<BundleTensors> {
    let (Problem { sizes, options, free, edges, .. }, pattern) = (problem, Pattern::new(problem)?);
    let (poses, disps): (Tensor<f32>, Tensor<f32>) = (convert(recording, poses)?, convert(recording, disps)?);
    let pose_step = recording.output(&[free.len(), 6])?;
    let step_shape = [problem.depth_frames.len(), sizes.height, sizes.width];
    let disp_step = (!options.motion_only).then(|| recording.output(&step_shape)).transpose()?;
    let depths = disp_step.as_ref().zip(eta).map(|(disp_step, eta)| -> Result<_> {
        Ok(DepthArrays {
            sensor_disps: sensor_disps.map(|sensed| rows_of("sensor_disps", sensed)).transpose()?,
            eta: rows_of("eta", eta)?,
            eta_step: usize::from(eta.shape()[0] > 1),
            disp_step: rows_of("disp_step", disp_step)?,
        })
    });
    let arrays = Arrays {
        targets: rows_of("targets", targets)?,
        weights: rows_of("weights", weights)?,
        disps: rows_of("disps", &disps)?,
        depths: depths.transpose()?,
    };

    let (system, span) = (System::new(recording, &pattern)?, batch::span(recording, problem));
    let planner = Planner { problem, pattern: &pattern, arrays: &arrays, parts: &system.parts, span };
    let batches = planner.batches(recording)?;
    let most = |size: fn(&Batch) -> usize| batches.iter().map(size).fold(0, usize::max);
    let rows = if options.motion_only { 0 } else { most(|batch| batch.edges.len() + batch.frames.len()) };
    let pass = Pass {
        problem,
        arrays: &arrays,
        motions: recording.scratch("the motions of the edges in ii", 48 * edges.len())?,
        records: recording.scratch("the edges of one frame in ii", RECORD_BYTES * span * rows)?,
        terms: recording.scratch("the edges of one frame in ii", TERMS_BYTES * most(|batch| batch.edges.len()))?,
    };
    let spans = (0..sizes.pixels()).step_by(span).map(|first| first..sizes.pixels().min(first + span));
    let passes: Vec<_> = batches.iter().flat_map(|batch| spans.clone().map(move |span| (batch, span))).collect();

    let mut graph = Table::default();
    edges.iter().for_each(|edge| graph.push([edge.i, edge.j]));
    let places = graph.end() as u32;
    pattern.places.iter().for_each(|place| graph.push([place.unwrap_or(NONE as usize)]));
    let graph = graph.upload(recording, "the graph of ii and jj")?;
    // A free pose outside the system has the pivot `ep`.
    let has_failed = u32::from(options.ep <= 0.0 && pattern.places.contains(&None));
    let cameras = Cameras::new([&poses, &disps, intrinsics])?;

    for _ in 0..options.iterations {
        let start = cameras.bind(START.with(start::Params { edges: edges.len() as u32, has_failed }));
        let start = start.read("graph", &graph).write("motions", &pass.motions).write("steps", &system.steps);
        start.run(recording, edges.len().max(1).div_ceil(THREADS))?;
        system.clear(recording)?;
        for (batch, span) in &passes {
            pass.linearise(recording, batch, span, true)?;
            pass.assemble(recording, batch, span)?;
        }
        system.solve(recording, options.lm, options.ep)?;
        if let Some(depths) = &arrays.depths {
            for (done, (batch, span)) in passes.iter().rev().enumerate() {
                // The records of the last pass are still there.
                if done > 0 {
                    pass.linearise(recording, batch, span, false)?;
                }
                pass.move_depths(recording, batch, span, depths, &system.steps)?;
            }
        }
        let moves = MOVE_POSES.with(move_poses::Params { places, t0: free.start as u32, count: free.len() as u32 });
        let moves = moves.read("graph", &graph).read("steps", &system.steps).write("poses", poses.whole("poses")?);
        moves.write("pose_step", pose_step.whole("pose_step")?).run(recording, free.len().div_ceil(THREADS))?;
    }
    Ok(BundleOutput { poses, disps, pose_step, disp_step })
}

/// The dispatches for one span of the pixels of one batch, and their scratch memory.
struct Pass<'a> {
    problem: &'a Problem,
    arrays: &'a Arrays,
    motions: Buffer,
    records: Buffer,
    terms: Buffer,
}

impl Pass<'_> {
    fn part_of<'p>(&self, maps: &'p [Part], batch: &Batch) -> &'p Part {
        Part::holding(maps, self.problem.depth_frames[batch.frames.start].0)
    }

    fn linearise(&self, recording: &mut Recording, batch: &Batch, span: &Range<usize>, with_terms: bool) -> Result<()> {
        let (sizes, disps) = (self.problem.sizes, self.part_of(&self.arrays.disps, batch));
        for jobs in &batch.edge_jobs {
            recording.in_pieces(0..jobs.count, (1, records(span.len() + THREADS)), |recording, piece| {
                let params = linearise::Params {
                    jobs: (jobs.start + 4 * piece.start) as u32,
                    count: piece.len() as u32,
                    first_edge: batch.edges.start as u32,
                    width: sizes.width as u32,
                    pixels: sizes.pixels() as u32,
                    first_pixel: span.start as u32,
                    span: span.len() as u32,
                    wants_records: self.arrays.depths.is_some().into(),
                    wants_terms: with_terms.into(),
                };
                let linearise = LINEARISE.with(params).read("table", &batch.table).read("motions", &self.motions);
                let linearise = linearise.read("disps", &disps.buffer).read("targets", &jobs.buffers[0]);
                let linearise = linearise.read("weights", &jobs.buffers[1]).write("records", &self.records);
                linearise.write("terms", &self.terms).run(recording, piece.len())
            })?;
        }
        let Some(depths) = &self.arrays.depths else { return Ok(()) };
        let sensed = depths.sensor_disps.as_ref().map(|parts| self.part_of(parts, batch));
        let (eta, first_eta) = place(&depths.eta, batch.frames.start * depths.eta_step);
        over_frames(recording, batch, span, |first, count| {
            let params = couple::Params {
                edges: batch.edges.len() as u32,
                first,
                count,
                span: span.len() as u32,
                first_edge: batch.edges.start as u32,
                pixels: sizes.pixels() as u32,
                first_pixel: span.start as u32,
                first_map: disps.range.start as u32,
                first_sensed: sensed.map_or(NONE, |part| part.range.start as u32),
                first_eta,
                eta_step: depths.eta_step as u32,
            };
            let couple = COUPLE.with(params).read("table", &batch.table).read("motions", &self.motions);
            let couple = couple.read("disps", &disps.buffer).read("sensor_disps", &sensed.unwrap_or(disps).buffer);
            couple.read("eta", eta).write("records", &self.records)
        })
    }

    fn assemble(&self, recording: &mut Recording, batch: &Batch, span: &Range<usize>) -> Result<()> {
        let pixels = if self.arrays.depths.is_some() { batch.pairs_in_block * span.len() } else { 0 };
        batch.block_jobs.iter().try_for_each(|jobs| {
            recording.in_pieces(0..jobs.count, (1, records(pixels + THREADS)), |recording, piece| {
                let (blocks, count) = ((jobs.start + 3 * piece.start) as u32, piece.len() as u32);
                let assemble = ASSEMBLE.with(assemble::Params { blocks, count, span: span.len() as u32 });
                let assemble = assemble.read("table", &batch.table).read("records", &self.records);
                assemble.read("terms", &self.terms).write("tiles", &jobs.buffers).run(recording, piece.len())
            })
        })
    }

    fn move_depths(
        &self,
        recording: &mut Recording,
        batch: &Batch,
        span: &Range<usize>,
        depths: &DepthArrays,
        steps: &Buffer,
    ) -> Result<()> {
        let disps = self.part_of(&self.arrays.disps, batch);
        let (disp_step, first_output) = place(&depths.disp_step, batch.frames.start);
        over_frames(recording, batch, span, |first, count| {
            let params = move_depths::Params {
                edges: batch.edges.len() as u32,
                first,
                count,
                span: span.len() as u32,
                pixels: self.problem.sizes.pixels() as u32,
                first_pixel: span.start as u32,
                first_map: disps.range.start as u32,
                first_output,
            };
            let moves = MOVE_DEPTHS.with(params).read("table", &batch.table).read("records", &self.records);
            moves.read("steps", steps).write("disps", &disps.buffer).write("disp_step", disp_step)
        })
    }
}

/// Runs a kernel of `frames.wgsl`. `dispatch` gets the first of some of the batch's frames, and their number.
fn over_frames<'a, P: Params>(
    recording: &mut Recording,
    batch: &Batch,
    span: &Range<usize>,
    dispatch: impl Fn(u32, u32) -> Dispatch<'a, P>,
) -> Result<()> {
    let each = (1 + batch.edges.len().div_ceil(batch.frames.len())) * span.len().next_multiple_of(THREADS);
    recording.in_pieces(0..batch.frames.len(), (1, records(each)), |recording, frames| {
        dispatch(frames.start as u32, frames.len() as u32).run(recording, frames.len() * span.len().div_ceil(THREADS))
    })
}
