//! Cutting long work into submissions that stay clear of the system's watchdog.
//!
//! Work is counted for the worst input of the given shapes, in units of about one element read from memory.

use super::dispatch::{Dispatch, MAX_WORKGROUPS};
use super::kernel::Params;
use super::recording::Recording;
use crate::error::Result;

impl Recording {
    /// About half a second on an integrated GPU.
    pub(crate) const WORK_IN_SUBMISSION: u64 = 1 << 33;

    /// Counts the work of the next dispatches, and first starts a new submission if they would overfill this one.
    pub(crate) fn spend(&mut self, work: u64) {
        self.work = self.work.saturating_add(work);
        if self.work > Self::WORK_IN_SUBMISSION {
            self.break_submission();
            self.work = work;
        }
    }

    /// Runs `workgroups` workgroups that share `work`, in as many submissions as that needs. `from` makes the dispatch
    /// whose first workgroup has the given number.
    pub(crate) fn run_paced<'a, P: Params>(
        &mut self,
        workgroups: usize,
        work: u64,
        from: impl Fn(u32) -> Dispatch<'a, P>,
    ) -> Result<()> {
        let each = work.div_ceil(workgroups.max(1) as u64).max(1);
        let most = (Self::WORK_IN_SUBMISSION / each).clamp(1, u32::MAX.into()) as usize;
        // These counts fold into two axes without a surplus, which would be the next dispatch's workgroups.
        let most = if most < MAX_WORKGROUPS || most >= workgroups { most } else { most - most % MAX_WORKGROUPS };
        for first in (0..workgroups).step_by(most) {
            let count = most.min(workgroups - first);
            self.spend(each.saturating_mul(count as u64));
            from(first as u32).run(self, count)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::recording::Workgroups;
    use super::super::{Device, Recording, kernel};
    use crate::wgsl::primitives::fill::Params as FillParams;

    kernel!(IDLE: FillParams = "primitives/fill");

    #[test]
    fn each_workgroup_runs_once_and_no_submission_is_overfilled() {
        let device = Device::shared().unwrap();
        let buffer = device.allocate("nothing", 4).unwrap();
        for (workgroups, submissions, wanted) in
            [(10, 1, vec![10]), (10, 4, vec![2; 5]), (140_002, 2, vec![65_535, 65_535, 8932])]
        {
            let mut recording = device.record();
            let work = submissions * (Recording::WORK_IN_SUBMISSION - 200_000);
            recording
                .run_paced(workgroups, work, |_| IDLE.with(FillParams::default()).write("output", &buffer))
                .unwrap();
            let counts = recording.commands.iter().map(|command| match command.workgroups {
                Workgroups::Direct(x, y) => x * y,
                Workgroups::Indirect(_) => 0,
            });
            assert_eq!(counts.collect::<Vec<_>>(), wanted);
            assert!(recording.breaks.len() + 1 >= submissions as usize);
        }
    }
}
