//! Cutting the depth frames into batches whose records fit one buffer, and the tables that kernels follow for each.

use std::ops::Range;

use super::pattern::Pattern;
use super::table::Table;
use crate::error::Result;
use crate::interrupt;
use crate::ops::slam::bundle_adjust::problem::Problem;
use crate::ops::slam::on_device::place;
use crate::primitives::{NONE, THREADS};
use crate::runtime::{Buffer, Recording};
use crate::tensor::Part;
use crate::wgsl::slam::bundle_adjust::assemble::ON_DIAGONAL;
use crate::wgsl::slam::bundle_adjust::block_sum::BLOCK;
use crate::wgsl::slam::bundle_adjust::layout::{SEATS, SIDE, TILE};

pub const RECORD_BYTES: usize = 32;
pub const TERMS_BYTES: usize = 4 * 4 * BLOCK;
/// The most that a pair of records adds to a table.
const PAIR_BYTES: usize = 20;
const MAX_BATCH_BYTES: usize = 128 << 20;
const MAX_SPAN: usize = 8192;
/// One invocation of `assemble.wgsl` loops over its pixels of each frame in a batch.
const MAX_LOOPS: usize = 1 << 14;

/// The arrays that have a row for each edge or frame, with ranges of rows.
pub struct Arrays {
    pub targets: Vec<Part>,
    pub weights: Vec<Part>,
    pub disps: Vec<Part>,
    pub depths: Option<DepthArrays>,
}

/// Those that only moving the depths needs.
pub struct DepthArrays {
    pub sensor_disps: Option<Vec<Part>>,
    pub eta: Vec<Part>,
    /// 1, or 0 if one row serves every frame.
    pub eta_step: usize,
    pub disp_step: Vec<Part>,
}

/// Entries of a table that one dispatch can take.
pub struct Jobs<Buffers> {
    pub start: usize,
    pub count: usize,
    pub buffers: Buffers,
}

/// Consecutive depth frames, which lie in one part of every array, with their edges.
pub struct Batch {
    pub frames: Range<usize>,
    pub edges: Range<usize>,
    pub table: Buffer,
    /// For `linearise.wgsl`, with their parts of `targets` and `weights`.
    pub edge_jobs: Vec<Jobs<[Buffer; 2]>>,
    /// For `assemble.wgsl`, with their part of the system.
    pub block_jobs: Vec<Jobs<Buffer>>,
    pub pairs_in_block: usize,
}

/// How many pixels of each map a batch takes at a time: few enough that any one frame's records fit.
pub fn span(recording: &Recording, problem: &Problem) -> usize {
    let rows = 1 + problem.depth_frames.iter().map(|(_, edges)| edges.len()).fold(0, usize::max);
    let (pixels, most) = (problem.sizes.pixels().max(1), batch_bytes(recording) / (RECORD_BYTES * rows));
    pixels.div_ceil(pixels.div_ceil(most.clamp(1, MAX_SPAN)))
}

fn batch_bytes(recording: &Recording) -> usize {
    recording.device().buffer_limit().min(MAX_BATCH_BYTES)
}

pub struct Planner<'a> {
    pub problem: &'a Problem,
    pub pattern: &'a Pattern,
    pub arrays: &'a Arrays,
    /// The system's.
    pub parts: &'a [Part],
    pub span: usize,
}

/// A block's places, column first; whether the rest is a term and not a pair of records; and that rest.
type Contribution = u128;

fn contribution(row: usize, column: usize, is_term: bool, what: [usize; 2]) -> Contribution {
    let block = (column as u64) << 32 | (row as u64) << 1 | u64::from(is_term);
    u128::from(block) << 64 | (what[0] as u128) << 32 | what[1] as u128
}

impl Planner<'_> {
    pub fn batches(&self, recording: &Recording) -> Result<Vec<Batch>> {
        let (frames, most_bytes) = (&self.problem.depth_frames, batch_bytes(recording));
        let most_frames = MAX_LOOPS / (self.span.div_ceil(THREADS) + 2);
        let (mut batches, mut start) = (vec![], 0);
        while start < frames.len() {
            interrupt::check()?;
            let (first_buffers, mut bytes) = (self.buffers_of(start), [0_usize; 2]);
            let fits = |&k: &usize| {
                let edges = frames[k].1.len();
                let poses = if self.arrays.depths.is_some() { self.slots(k).count() } else { 0 };
                bytes[0] = bytes[0].saturating_add((edges + 1) * TERMS_BYTES.max(RECORD_BYTES * self.span));
                bytes[1] = bytes[1].saturating_add((poses * (poses + 1) / 2).saturating_mul(2 * PAIR_BYTES));
                k == start || bytes.iter().all(|&bytes| bytes <= most_bytes) && self.buffers_of(k) == first_buffers
            };
            let end = start + (start..frames.len()).take(most_frames).take_while(fits).count();
            batches.push(self.batch(recording, start..end)?);
            start = end;
        }
        Ok(batches)
    }

    /// Where the parts start that hold depth frame `k`.
    fn buffers_of(&self, k: usize) -> [usize; 4] {
        let (frame, start) = (self.problem.depth_frames[k].0, |parts, row| Part::holding(parts, row).range.start);
        let [sensed, eta, step] = self.arrays.depths.as_ref().map_or([0; 3], |depths| {
            let sensed = depths.sensor_disps.as_ref().map_or(0, |parts| start(parts, frame));
            [sensed, start(&depths.eta, k * depths.eta_step), start(&depths.disp_step, k)]
        });
        [start(&self.arrays.disps, frame), sensed, eta, step]
    }

    fn place_of(&self, frame: usize) -> Option<usize> {
        self.pattern.places[frame.checked_sub(self.problem.free.start)?]
    }

    /// The poses that depth frame `k` couples, each with the edge whose record has its B, or none for its own.
    fn slots(&self, k: usize) -> impl Iterator<Item = (usize, Option<usize>)> {
        let (frame, range) = self.problem.depth_frames[k].clone();
        let edges = &self.problem.edges[range.clone()];
        let last_edge = move |j| range.start + edges.partition_point(|edge| edge.j <= j) - 1;
        self.problem.poses_joined(edges).map(move |pose| (pose, (pose != frame).then(|| last_edge(pose))))
    }

    fn batch(&self, recording: &Recording, frames: Range<usize>) -> Result<Batch> {
        let depth_frames = &self.problem.depth_frames[frames.clone()];
        let range = depth_frames[0].1.start..depth_frames[frames.len() - 1].1.end;
        let edges = &self.problem.edges[range.clone()];

        // For each record, the place of the pose whose step it meets. DROID-SLAM leaves out t0, by a slip.
        let mut meets = vec![NONE as usize; edges.len() + frames.len()];
        let mut contributions = vec![];
        for k in frames.clone().filter(|_| self.arrays.depths.is_some()) {
            let mut slots = vec![];
            for (pose, edge) in self.slots(k) {
                let record = edge.map_or(edges.len() + k - frames.start, |edge| edge - range.start);
                let place = self.place_of(pose).expect("a joined pose is in the system");
                meets[record] = if pose == self.problem.free.start { NONE as usize } else { place };
                slots.push((place, record));
            }
            recording.device().check_fits(
                "the pairs of poses that one frame in ii joins",
                &[slots.len() * (slots.len() + 1) / 2, PAIR_BYTES],
            )?;
            slots.sort_unstable();
            for (at, &(column, right)) in slots.iter().enumerate() {
                contributions
                    .extend(slots[at..].iter().map(|&(row, left)| contribution(row, column, false, [left, right])));
            }
        }
        for (at, edge) in edges.iter().enumerate().filter(|(_, edge)| !edge.is_stereo()) {
            let [i, j] = [edge.i, edge.j].map(|frame| self.place_of(frame));
            for (term, places) in [[i, i], [i, j], [j, i], [j, j]].into_iter().enumerate() {
                if let [Some(row), Some(column)] = places
                    && row >= column
                {
                    contributions.push(contribution(row, column, true, [4 * at + term, 0]));
                }
            }
        }

        // See `frames.wgsl`.
        let mut table = Table::default();
        for (at, edge) in edges.iter().enumerate() {
            let repeats = at > 0 && (edges[at - 1].i, edges[at - 1].j) == (edge.i, edge.j);
            table.push([meets[at], repeats.into()]);
        }
        for ((frame, own), &place) in depth_frames.iter().zip(&meets[edges.len()..]) {
            table.push([own.start - range.start, *frame, place]);
        }
        table.push([edges.len()]);
        let edge_jobs = self.edge_jobs(&mut table, range.clone());
        let all = contributions.len();
        let block_jobs = self.block_jobs(&mut table, contributions);
        let pairs_in_block = all.div_ceil(block_jobs.iter().map(|jobs| jobs.count).sum::<usize>().max(1));
        let table = table.upload(recording, "the edges of one frame in ii, and the pairs of poses that it joins")?;
        Ok(Batch { frames, edges: range, table, edge_jobs, block_jobs, pairs_in_block })
    }

    fn edge_jobs(&self, table: &mut Table, edges: Range<usize>) -> Vec<Jobs<[Buffer; 2]>> {
        let Arrays { targets, weights, disps, .. } = self.arrays;
        let mut edges: Vec<_> = self.problem.edges[edges].iter().enumerate().collect();
        edges.sort_unstable_by_key(|(_, edge)| edge.row);
        let buffers = |row| [targets, weights].map(|parts| place(parts, row).0);
        let runs = edges.chunk_by(|a, b| buffers(a.1.row).map(Buffer::id) == buffers(b.1.row).map(Buffer::id));
        let jobs = runs.map(|run| {
            let start = table.end();
            for &(at, edge) in run {
                let rows = [(disps, edge.i), (targets, edge.row), (weights, edge.row)];
                table.push([at]);
                table.push(rows.map(|(parts, row)| place(parts, row).1 as usize));
            }
            Jobs { start, count: run.len(), buffers: buffers(run[0].1.row).map(Buffer::clone) }
        });
        jobs.collect()
    }

    fn block_jobs(&self, table: &mut Table, mut contributions: Vec<Contribution>) -> Vec<Jobs<Buffer>> {
        contributions.sort_unstable();
        let mut blocks = vec![];
        for run in contributions.chunk_by(|a, b| a >> 65 == b >> 65) {
            let (row, column) = ((run[0] >> 64) as u32 as usize >> 1, (run[0] >> 96) as usize);
            let (pairs, terms) = run.split_at(run.partition_point(|entry| entry >> 64 & 1 == 0));
            let first_pair = table.end();
            pairs.iter().for_each(|&pair| table.push([(pair >> 32) as u32 as usize, pair as u32 as usize]));
            let first_term = table.end();
            terms.iter().for_each(|&term| table.push([(term >> 32) as u32 as usize]));

            let (buffer, tile) = place(self.parts, self.pattern.tile_of(row, column));
            let address = tile as usize * TILE + 6 * (row % SEATS * SIDE + column % SEATS);
            blocks.push((buffer, [address | if row == column { ON_DIAGONAL } else { 0 }, first_pair, first_term]));
        }
        let end = table.end();
        let jobs = blocks.chunk_by(|a, b| a.0.id() == b.0.id()).map(|run| {
            let start = table.end();
            run.iter().for_each(|&(_, block)| table.push(block));
            Jobs { start, count: run.len(), buffers: run[0].0.clone() }
        });
        let jobs = jobs.collect();
        table.push([0, end]);
        jobs
    }
}
