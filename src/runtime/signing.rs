//! Proof that submissions reached their ends. On Metal, wgpu reports work that the system has killed as done.

use super::gpu::unique_id;
use super::kernel::kernel;
use super::recording::Recording;
use super::report::Slot;
use crate::error::Result;
use crate::wgsl::runtime::sign::Params;

kernel!(SIGN: Params = "runtime/sign");

/// A slot for each submission, and a stamp that no earlier report holds.
pub(super) struct Signatures(Vec<Slot>, u32);

impl Signatures {
    pub fn are_in(&self, report: &[u32]) -> bool {
        self.0.iter().all(|slot| report[slot.index() as usize] == self.1)
    }
}

impl Recording {
    /// Ends each submission with a dispatch, as a copy would be in a command buffer of its own and run regardless.
    pub(super) fn sign(&mut self) -> Result<Signatures> {
        let mut signatures = Signatures(vec![], 0);
        if self.device().gpu().wants_proof {
            signatures.1 = !unique_id() as u32;
            let (submissions, mut commands) = (self.submissions(), std::mem::take(&mut self.commands).into_iter());
            self.breaks.clear();
            for submission in submissions {
                self.commands.extend(commands.by_ref().take(submission.len()));
                let slot = self.slots(1);
                SIGN.with(Params { slot: slot.index(), stamp: signatures.1 }).run(self, 1)?;
                self.breaks.push(self.commands.len());
                signatures.0.push(slot);
            }
        }
        Ok(signatures)
    }
}
