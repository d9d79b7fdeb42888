//! Cutting long work into submissions that stay clear of the system's watchdog.

use std::ops::Range;

use super::device::Device;
use super::dispatch::{Dispatch, MAX_WORKGROUPS};
use super::kernel::Params;
use super::recording::Recording;
use crate::error::Result;

/// The ticks in a submission: about half a second.
const SUBMISSION: u64 = 1 << 37;
/// What starting the few dispatches of one step takes, however little they do.
const STEP: u64 = SUBMISSION >> 12;

/// What one item of a job takes.
#[derive(Clone, Copy)]
pub(crate) enum Work {
    /// Multiplications in a tiled product.
    Products(u64),
    /// Elements read from device memory.
    Loads(u64),
    /// The loads of the worst input of the given shapes. Real inputs take a small share of that.
    LoadsAtWorst(u64),
    /// Loop iterations that one invocation takes while the rest of the device may idle.
    LoneSteps(u64),
}

impl Device {
    fn ticks(&self, work: Work) -> u64 {
        // The slowest adapters of each kind.
        let product = match self.adapter().info.device_type {
            wgpu::DeviceType::DiscreteGpu => 1,
            wgpu::DeviceType::Cpu => 128,
            _ => 4,
        };
        let (count, each) = match work {
            Work::Products(count) => (count, product),
            Work::Loads(count) => (count, 16 * product),
            Work::LoadsAtWorst(count) => (count, 16),
            Work::LoneSteps(count) => (count, 1 << 17),
        };
        // macOS kills work after a few hundred milliseconds, so there a submission takes about 50.
        let haste = if self.adapter().info.backend == wgpu::Backend::Metal { 10 } else { 1 };
        count.saturating_mul(each * haste).max(1)
    }

    /// How many items of `work` each one submission takes. It is at least 1.
    pub(crate) fn most_items(&self, work: Work) -> usize {
        usize::try_from(SUBMISSION / self.ticks(work)).unwrap_or(usize::MAX).max(1)
    }
}

impl Recording {
    /// Counts the work of the dispatches that follow. If that would make the submission too long, a new one starts.
    pub(crate) fn spend(&mut self, items: usize, work: Work) {
        let ticks = self.device().ticks(work).saturating_mul(items as u64).clamp(STEP, SUBMISSION);
        if self.work + ticks > SUBMISSION {
            self.break_submission();
        }
        self.work += ticks;
    }

    /// Calls `record` on pieces of `items` that each fit a submission. All but the last are multiples of `step`.
    pub(crate) fn in_pieces(
        &mut self,
        items: Range<usize>,
        (step, work): (usize, Work),
        mut record: impl FnMut(&mut Self, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let most = (self.device().most_items(work) / step).max(1) * step;
        for start in items.clone().step_by(most) {
            let piece = start..items.end.min(start.saturating_add(most));
            self.spend(piece.len(), work);
            record(self, piece)?;
        }
        Ok(())
    }

    /// Runs a dispatch [in pieces](Self::in_pieces). Its `workgroups` share `loads` at worst, and `from` makes the
    /// dispatch whose first workgroup has the given number.
    pub(crate) fn run_paced<'a, P: Params>(
        &mut self,
        workgroups: usize,
        loads: u64,
        from: impl Fn(u32) -> Dispatch<'a, P>,
    ) -> Result<()> {
        let work = Work::LoadsAtWorst(loads.div_ceil(workgroups.max(1) as u64));
        // These counts fold into two axes without a surplus, which would be the next dispatch's workgroups.
        let step =
            if (MAX_WORKGROUPS..workgroups).contains(&self.device().most_items(work)) { MAX_WORKGROUPS } else { 1 };
        self.in_pieces(0..workgroups, (step, work), |recording, piece| {
            from(piece.start as u32).run(recording, piece.len())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::recording::Workgroups;
    use super::super::{Device, kernel};
    use super::Work;
    use crate::primitives::fill;
    use crate::wgsl::primitives::fill::ranges::Params;

    kernel!(IDLE: Params = "primitives/fill/one");

    #[test]
    fn each_workgroup_runs_once_and_no_submission_is_overfilled() {
        let device = Device::shared().unwrap();
        let buffer = device.allocate("nothing", 4).unwrap();
        for (workgroups, submissions, wanted) in
            [(10, 1, vec![10]), (10, 4, vec![2; 5]), (140_002, 2, vec![65_535, 65_535, 8932])]
        {
            let mut recording = device.record();
            let loads = submissions * (device.most_items(Work::LoadsAtWorst(1)) as u64 - 200_000);
            recording.run_paced(workgroups, loads, |_| IDLE.with(Params::default()).write("first", &buffer)).unwrap();
            let counts = recording.commands.iter().map(|command| match command.workgroups {
                Workgroups::Direct(x, y) => x * y,
                Workgroups::Indirect(_) => 0,
            });
            assert_eq!(counts.collect::<Vec<_>>(), wanted);
            assert!(recording.breaks.len() + 1 >= submissions as usize);
        }
    }

    #[test]
    fn long_work_is_cut_into_submissions_and_short_work_shares_one() {
        let mut recording = Device::shared().unwrap().record();
        let buffer = recording.scratch("a word", 4).unwrap();
        let work = Work::Products(recording.device().most_items(Work::Products(100)) as u64);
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
