//! Where each pose stands in the system, and which tiles its Cholesky factor has. See `layout.wgsl`.

use std::ops::Range;

use super::dissection::dissect;
use crate::error::{Result, within_limit};
use crate::ops::slam::bundle_adjust::problem::Problem;
use crate::wgsl::slam::bundle_adjust::layout::SEATS;
use crate::{fallible, interrupt};

/// 4 GiB, which 7,000 poses fill if each is coupled to every other.
const MAX_TILES: usize = 1 << 20;

/// A column of tiles.
pub struct Column {
    pub seats: usize,
    /// The rows that it has below the diagonal, in ascending order.
    pub below: Vec<usize>,
    /// The numbers of its tiles, from the diagonal down.
    pub tiles: Range<usize>,
    /// It depends only on columns of less height, which all come before it.
    pub height: usize,
}

pub struct Pattern {
    /// That of each free pose. One that only stereo edges meet, or none, is no part of the system.
    pub places: Vec<Option<usize>>,
    pub columns: Vec<Column>,
}

impl Pattern {
    pub fn new(problem: &Problem) -> Result<Self> {
        let neighbours = neighbours(problem)?;
        let groups = dissect(&neighbours, 2 * SEATS)?;
        // A column that mixed two groups would make one wait for the other.
        let members: Vec<&[u32]> = groups.iter().flat_map(|group| group.chunks(SEATS)).collect();
        let mut column_of = vec![0; neighbours.len()];
        for (column, poses) in members.iter().enumerate() {
            poses.iter().for_each(|&pose| column_of[pose as usize] = column);
        }

        // Eliminating a column couples all its rows, which the first of them inherits.
        let mut columns: Vec<_> =
            members.iter().map(|poses| Column { seats: poses.len(), below: vec![], tiles: 0..0, height: 0 }).collect();
        let (mut last_seen_in, mut tiles) = (vec![usize::MAX; columns.len()], 0);
        for (at, poses) in members.iter().enumerate() {
            interrupt::check()?;
            let coupled = poses.iter().flat_map(|&pose| &neighbours[pose as usize]).map(|&n| column_of[n as usize]);
            let rows = std::mem::take(&mut columns[at].below).into_iter().chain(coupled);
            let is_new = |&row: &usize| row > at && std::mem::replace(&mut last_seen_in[row], at) != at;
            let mut below: Vec<_> = rows.filter(is_new).collect();
            below.sort_unstable();
            tiles += 1 + below.len();
            within_limit(
                "the number of 4 KiB tiles that the graph of ii and jj fills in its factor",
                tiles,
                MAX_TILES,
            )?;
            if let Some((&parent, rest)) = below.split_first() {
                columns[parent].height = columns[parent].height.max(columns[at].height + 1);
                columns[parent].below.extend(rest);
            }
            columns[at].below = below;
        }

        // A column's rows are ever higher, so they stay in order.
        let mut by_height: Vec<_> = columns.into_iter().enumerate().collect();
        by_height.sort_by_key(|(_, column)| column.height);
        let (mut renumbered, mut places) = (vec![0; members.len()], vec![None; neighbours.len()]);
        for (new, &(old, _)) in by_height.iter().enumerate() {
            renumbered[old] = new;
            (SEATS * new..).zip(members[old]).for_each(|(place, &pose)| places[pose as usize] = Some(place));
        }
        let mut end = 0;
        let number = |(_, mut column): (usize, Column)| {
            column.below.iter_mut().for_each(|row| *row = renumbered[*row]);
            column.tiles = end..end + 1 + column.below.len();
            end = column.tiles.end;
            column
        };
        Ok(Self { places, columns: by_height.into_iter().map(number).collect() })
    }

    /// The tile of two coupled poses' places, of which `row` is not the lower.
    pub fn tile_of(&self, row: usize, column: usize) -> usize {
        let column = &self.columns[column / SEATS];
        column.tiles.start + column.below.partition_point(|&below| below <= row / SEATS)
    }
}

/// For each free pose, counted from `t0`, those with which it has a block of S. They include itself, if there are any.
fn neighbours(problem: &Problem) -> Result<Vec<Vec<u32>>> {
    // Eliminating a frame's depths couples all the poses that its edges join.
    let together = problem.edges.chunk_by(|a, b| a.i == b.i && (a.j == b.j || !problem.options.motion_only));
    let clique = |edges| problem.poses_joined(edges).map(|frame| (frame - problem.free.start) as u32).collect();
    let cliques: Vec<Vec<u32>> = together.map(clique).collect();
    let mut cliques_of = vec![vec![]; problem.free.len()];
    for clique in &cliques {
        clique.iter().for_each(|&pose| cliques_of[pose as usize].push(&clique[..]));
    }
    let mut last_seen_by = vec![usize::MAX; problem.free.len()];
    fallible::try_collect(cliques_of.into_iter().enumerate().map(|(pose, cliques)| {
        let is_new = |&other: &u32| std::mem::replace(&mut last_seen_by[other as usize], pose) != pose;
        fallible::collect(cliques.into_iter().flatten().copied().filter(is_new))
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::slam::bundle_adjust::BundleOptions;
    use crate::ops::slam::bundle_adjust::problem::Shapes;

    /// The tiles and the levels for a path whose frames each have edges to the next three, and to `more(frame)`.
    fn size_of_factor(frames: usize, more: impl Fn(usize) -> Option<usize>) -> [usize; 2] {
        let edges = (0..frames).flat_map(|i| (i + 1..frames.min(i + 4)).chain(more(i)).map(move |j| (i, j)));
        let (ii, jj): (Vec<_>, Vec<_>) = edges.unzip();
        let (keyframes, flow) = ([&[frames, 7][..], &[frames, 1, 1], &[4]], &[ii.len(), 2, 1, 1]);
        let shapes = Shapes { keyframes, targets: flow, weights: flow, eta: Some(&[1, 1, 1]), sensor_disps: None };
        let problem = Problem::check(shapes, &ii, &jj, &BundleOptions::new(), None).unwrap();
        let last = Pattern::new(&problem).unwrap().columns.pop().unwrap();
        [last.tiles.end, last.height + 1]
    }

    #[test]
    fn paths_with_laps_or_a_hub_have_small_and_shallow_factors() {
        let frames = 3000;
        let laps = size_of_factor(frames, |i| Some((i + frames / 2) % frames));
        let hub = size_of_factor(frames, |i| (i % 2 == 0).then_some(7));
        for [tiles, levels] in [size_of_factor(frames, |_| None), laps, hub] {
            assert!(tiles < 3 * frames && levels < 40, "{tiles} tiles in {levels} levels");
        }
    }
}
