//! A stable merge sort of (key, value) entries. Merging eight runs at a time sorts 16,384 entries in three
//! dispatches and a million in five, where a radix sort of 32-bit keys takes twelve.

use super::THREADS;
use crate::error::Result;
use crate::runtime::{Buffer, Dispatch, Params, Recording, Work, kernel};
use crate::wgsl::primitives::sort_merge::{Params as MergeParams, WAYS};

kernel!(MERGE: MergeParams = "primitives/sort_merge");

/// Sorts the `count` entries that `tiles` makes, and returns their buffer. `what` names them in errors.
///
/// `tiles` is a kernel that imports `sort_tiles.wgsl`. Its buffer `sorted` is added here.
pub(crate) fn sort<P: Params>(
    recording: &mut Recording,
    what: &str,
    tiles: Dispatch<'_, P>,
    count: usize,
) -> Result<Buffer> {
    sort_runs(recording, what, tiles, count, count)
}

/// Like [`sort`], but each `run` entries are sorted apart. A run is a multiple of 256, or holds them all.
pub(crate) fn sort_runs<P: Params>(
    recording: &mut Recording,
    what: &str,
    tiles: Dispatch<'_, P>,
    count: usize,
    run: usize,
) -> Result<Buffer> {
    let workgroups = count.div_ceil(THREADS);
    let mut sorted = recording.scratch(what, 8 * count)?;
    recording.spend(count, Work::Products(4 * THREADS as u64));
    tiles.write("sorted", &sorted).run(recording, workgroups)?;
    let mut sorted_run = THREADS;
    while sorted_run < run.min(count) {
        let merged = recording.scratch(what, 8 * count)?;
        let params = MergeParams { count: count as u32, run: sorted_run as u32, segment: run.min(count) as u32 };
        recording.spend(count, Work::Loads(WAYS as u64 * u64::from(sorted_run.ilog2()) / 2));
        MERGE.with(params).read("runs", &sorted).write("merged", &merged).run(recording, workgroups)?;
        (sorted, sorted_run) = (merged, sorted_run * WAYS);
    }
    Ok(sorted)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{device, download, scrambled, upload};
    use crate::runtime::kernel;
    use crate::wgsl::tests::sort::Params as KeyParams;

    kernel!(TILES: KeyParams = "tests/sort");

    fn check(keys: &[u32], run: usize) {
        let input = upload(keys);
        let mut recording = device().record();
        let tiles = TILES.with(KeyParams { count: keys.len() as u32 }).read("keys", &input);
        let sorted = super::sort_runs(&mut recording, "keys", tiles, keys.len(), run).unwrap();
        recording.finish().unwrap();

        let mut wanted: Vec<_> = keys.iter().zip(0..).map(|(&key, index)| [key, index]).collect();
        wanted.chunks_mut(run).for_each(<[_]>::sort);
        assert!(download::<[u32; 2]>(&sorted, keys.len()) == wanted, "{} keys in runs of {run}", keys.len());
    }

    #[test]
    fn sorts_stably_on_both_sides_of_each_merge_level() {
        for count in [1, 255, 256, 257, 2048, 2049, 16_384, 16_385, 140_000] {
            check(&(0..count).map(scrambled).collect::<Vec<_>>(), count);
            check(&(0..count).map(|index| [0, 5, u32::MAX][scrambled(index) as usize % 3]).collect::<Vec<_>>(), count);
        }
    }

    #[test]
    fn sorts_runs_apart() {
        for run in [768, 2048, 2304] {
            check(&(0..5000).map(scrambled).collect::<Vec<_>>(), run);
        }
    }
}
