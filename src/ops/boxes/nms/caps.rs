//! The caps on each group's candidates and on its output, as steps before and after the suppression.

use super::NmsOptions;
use crate::error::Result;
use crate::primitives::{THREADS, scan, sort};
use crate::runtime::{Buffer, Recording, kernel};
use crate::tensor::{Rows, Tensor};
use crate::wgsl::boxes::nms::caps::Params as CapParams;

kernel!(BY_GROUP: CapParams = "boxes/nms/caps_sort");
kernel!(MARK: CapParams = "boxes/nms/caps_mark");
scan!(KEEP: CapParams = "boxes/nms/caps_keep");
kernel!(DISOWN: CapParams = "boxes/nms/caps_disown");

/// Boxes in rank order, with room for all of them.
pub struct List<'a> {
    pub entries: &'a Buffer,
    /// The words of an entry. The last is the box's row.
    pub entry_words: u32,
    pub length: Rows,
}

impl List<'_> {
    fn params(&self) -> CapParams {
        let count = self.length.capacity as u32;
        CapParams {
            count,
            rows_slot: self.length.slot_index(),
            entry_words: self.entry_words,
            segments: 1,
            items: count,
            ..Default::default()
        }
    }

    /// A word for each box: for those in the list, whether it is among the first `cap` of its group there.
    pub fn within_cap(&self, recording: &mut Recording, groups: Option<&Buffer>, cap: usize) -> Result<Buffer> {
        let count = self.length.capacity;
        let params = CapParams { has_groups: groups.is_some().into(), cap: cap.min(count) as u32, ..self.params() };
        let tiles = BY_GROUP.with(params).read("list", self.entries).read("groups", groups.unwrap_or(self.entries));
        let by_group = sort(recording, "boxes", tiles, count)?;
        let is_allowed = recording.scratch("boxes", 4 * count)?;
        MARK.with(params)
            .read("list", self.entries)
            .read("by_group", &by_group)
            .write("is_allowed", &is_allowed)
            .run(recording, count.div_ceil(THREADS))?;
        Ok(is_allowed)
    }

    /// Cuts a list of kept boxes to both caps on the output, and mends `owner` to match.
    pub fn cap_output(
        &self,
        recording: &mut Recording,
        groups: &Buffer,
        options: &NmsOptions,
        owner: Option<&Buffer>,
    ) -> Result<Tensor<i32>> {
        let count = self.length.capacity;
        let is_allowed = self.within_cap(recording, Some(groups), options.max_output_per_group)?;
        let (max_output, kept) = (options.max_output.min(count), recording.slots(1));
        let keep = recording.output(&[max_output])?.counted_by(0, Some(kept));
        let params = CapParams { max_output: max_output as u32, output_slot: kept.index(), ..self.params() };
        let kept = keep.whole("keep")?;
        KEEP.run(recording, 1, count, |kernel| {
            kernel.with(params).read("list", self.entries).write("is_allowed", &is_allowed).write("keep", kept)
        })?;
        if let Some(owner) = owner {
            DISOWN
                .with(params)
                .read("list", self.entries)
                .read("is_allowed", &is_allowed)
                .write("owner", owner)
                .run(recording, count.div_ceil(THREADS))?;
        }
        Ok(keep)
    }
}
