//! Pacing work that is mostly arithmetic, whose speed differs more between adapters than that of memory does.
//!
//! It is counted in the multiplications of a tiled product, and [spent](Recording::spend) as its share of a submission.

use std::ops::Range;

use super::recording::Recording;
use crate::error::Result;

/// The work of one load from device memory.
pub(crate) const LOAD: u64 = 16;
/// What starting the few dispatches of one step spends, however little they do.
const STEP: u64 = Recording::WORK_IN_SUBMISSION >> 12;

impl Recording {
    /// The work that takes the slowest adapters of this one's kind about half a second.
    fn work_budget(&self) -> u64 {
        match self.device().adapter().info.device_type {
            wgpu::DeviceType::DiscreteGpu => 1 << 37,
            wgpu::DeviceType::Cpu => 1 << 30,
            _ => 1 << 35,
        }
    }

    /// How many items of `work` each one submission takes. It is at least 1.
    pub(crate) fn most_items(&self, work: u64) -> usize {
        usize::try_from(self.work_budget() / work.max(1)).unwrap_or(usize::MAX).max(1)
    }

    /// Counts the work of the dispatches that follow. If that would make the submission too long, a new one starts.
    pub(crate) fn make_room(&mut self, items: usize, work: u64) {
        let share = (items as f64 * work as f64 / self.work_budget() as f64).min(1.0);
        self.spend(STEP.max((share * Self::WORK_IN_SUBMISSION as f64) as u64));
    }

    /// Calls `record` on pieces of `items` that each fit a submission. All but the last are multiples of `step`.
    pub(crate) fn in_pieces(
        &mut self,
        items: Range<usize>,
        (step, work): (usize, u64),
        mut record: impl FnMut(&mut Self, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let most = (self.most_items(work) / step).max(1) * step;
        for start in items.clone().step_by(most) {
            let piece = start..items.end.min(start.saturating_add(most));
            self.make_room(piece.len(), work);
            record(self, piece)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::primitives::fill;
    use crate::runtime::Device;

    #[test]
    fn long_work_is_cut_into_submissions_and_short_work_shares_one() {
        let mut recording = Device::shared().unwrap().record();
        let (buffer, work) = (recording.scratch("a word", 4).unwrap(), recording.work_budget() / 100);
        let mut pieces = vec![];
        for items in [5..205, 0..10, 0..90] {
            let record = |recording: &mut _, piece| {
                pieces.push(piece);
                fill(recording, &buffer, 0..1, 0)
            };
            recording.in_pieces(items, (16, work), record).unwrap();
        }
        assert_eq!(pieces, [5..101, 101..197, 197..205, 0..10, 0..90]);
        assert_eq!(recording.breaks, [1, 2, 4]);
    }
}
