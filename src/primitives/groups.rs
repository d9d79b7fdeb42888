//! Grouping by key, which turns a scatter into a gather whose sums have a fixed order.

use super::radix::radix_sort;
use super::{THREADS, scan, sort};
use crate::error::Result;
use crate::runtime::{Buffer, Dispatch, Params, Recording, Slot, kernel};
use crate::wgsl::primitives::groups::key_starts::Params as StartsParams;
use crate::wgsl::primitives::groups::number::Params as NumberParams;

kernel!(KEY_STARTS: StartsParams = "primitives/groups/key_starts");
scan!(NUMBER: NumberParams = "primitives/groups/number");

/// The entries of a [`sort`], and where each group of equal keys starts. The key `NONE` is in no group.
pub(crate) struct Groups {
    sorted: Buffer,
    starts: Buffer,
}

impl Groups {
    /// Each number below `keys` is a group, which may be empty.
    pub fn by_key<P: Params>(
        recording: &mut Recording,
        what: &str,
        (tiles, entries): (Dispatch<'_, P>, usize),
        keys: usize,
    ) -> Result<Self> {
        let sorted = sort(recording, what, tiles, entries)?;
        Self::of_sorted(recording, what, (sorted, entries), keys)
    }

    /// Like [`by_key`](Self::by_key), for millions of entries that a buffer holds. The key of no group is `keys`.
    pub fn by_short_key(
        recording: &mut Recording,
        what: &str,
        (unsorted, entries): (Buffer, usize),
        keys: usize,
    ) -> Result<Self> {
        let sorted = radix_sort(recording, what, unsorted, entries, keys as u32)?;
        Self::of_sorted(recording, what, (sorted, entries), keys)
    }

    fn of_sorted(
        recording: &mut Recording,
        what: &str,
        (sorted, entries): (Buffer, usize),
        keys: usize,
    ) -> Result<Self> {
        let starts = recording.scratch(what, 4 * (keys + 1))?;
        let search = KEY_STARTS.with(StartsParams { keys: keys as u32 + 1, entries: entries as u32 });
        search.read("sorted", &sorted).write("starts", &starts).run(recording, (keys + 1).div_ceil(THREADS))?;
        Ok(Self { sorted, starts })
    }

    /// The `most` lowest keys that occur are the groups, and are counted into `count`. There must be an entry.
    pub fn numbered<P: Params>(
        recording: &mut Recording,
        what: &str,
        (tiles, entries): (Dispatch<'_, P>, usize),
        (most, count): (usize, Slot),
    ) -> Result<Self> {
        let (sorted, starts) = (sort(recording, what, tiles, entries)?, recording.scratch(what, 4 * (most + 1))?);
        let params = NumberParams { most: most as u32, count_slot: count.index(), segments: 1, items: entries as u32 };
        NUMBER.run(recording, 1, entries, |half| half.with(params).read("sorted", &sorted).write("starts", &starts))?;
        Ok(Self { sorted, starts })
    }

    /// Gives a kernel the buffers of `members.wgsl`.
    pub fn bind<'a, P: Params>(&'a self, dispatch: Dispatch<'a, P>) -> Dispatch<'a, P> {
        dispatch.read("sorted", &self.sorted).read("starts", &self.starts)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::super::NONE;
    use super::super::testing::{device, download, ordered_sum, ordered_sums, scrambled, upload};
    use super::Groups;
    use crate::runtime::kernel;
    use crate::wgsl::tests::sort::Params;

    kernel!(TILES: Params = "tests/sort");

    #[test]
    fn each_group_is_summed_in_the_order_of_its_entries() {
        for (count, range, strays) in [(1, 1, 0), (1, 1, 1), (300, 7, 0), (5000, 9000, 0), (5000, 900, 3)] {
            let key = |index| {
                if scrambled(index).is_multiple_of(strays) || strays == 1 { NONE } else { scrambled(index + 7) % range }
            };
            let keys: Vec<_> = (0..count).map(key).collect();
            let mut members = BTreeMap::<_, Vec<_>>::new();
            (0..)
                .zip(&keys)
                .filter(|(_, key)| **key != NONE)
                .for_each(|(at, &key)| members.entry(key).or_default().push(at));
            let input = upload(&keys);
            let entries = || (TILES.with(Params { count: count as u32 }).read("keys", &input), count);

            let mut recording = device().record();
            let groups = Groups::by_key(&mut recording, "keys", entries(), range as usize).unwrap();
            let sums = ordered_sums(&mut recording, &groups, range as usize, None);
            recording.finish().unwrap();
            let wanted: Vec<_> = (0..range).map(|key| members.get(&key).map_or(0, |rows| ordered_sum(rows))).collect();
            assert_eq!(download::<u32>(&sums, wanted.len()), wanted);

            for most in [1, members.len().max(1), count + 1] {
                let mut recording = device().record();
                let (slot, outcome) = (recording.slots(1), recording.outcome().clone());
                let groups = Groups::numbered(&mut recording, "keys", entries(), (most, slot)).unwrap();
                let sums = ordered_sums(&mut recording, &groups, most, Some(slot));
                recording.finish().unwrap();
                let wanted: Vec<_> = members.values().take(most).map(|rows| ordered_sum(rows)).collect();
                assert_eq!(download::<u32>(&sums, outcome.value(&outcome.length(slot)).unwrap()), wanted);
            }
        }
    }
}
