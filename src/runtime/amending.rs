//! Adding to a dispatch that has been recorded, as each one costs more than a little work does.

use super::kernel::{Kernel, Params};
use super::memory::Buffer;
use super::recording::{Command, Recording, Workgroups};
use crate::error::Result;

/// Work that is moved further would leave the cache before it is needed.
const MOST_PASSED: usize = 4;

/// A recorded dispatch.
pub(crate) struct Earlier<P> {
    place: usize,
    pub params: P,
    /// In the order in which its kernel declares them. A file's own come before those that it imports.
    pub buffers: Vec<Buffer>,
}

impl Command {
    fn uses(&self, buffer: &Buffer) -> bool {
        let counts = if let Workgroups::Indirect(counts) = &self.workgroups { Some(counts) } else { None };
        self.buffers.iter().chain(counts).any(|used| used.id == buffer.allocation().id)
    }
}

impl Recording {
    /// A recent dispatch of one of `kernels` in this submission, from which on nothing uses `buffer`.
    pub(crate) fn before_any_use<P: Params>(&self, kernels: &[&Kernel<P>], buffer: &Buffer) -> Option<Earlier<P>> {
        let first = self.commands.len().saturating_sub(MOST_PASSED).max(self.breaks.last().copied().unwrap_or(0));
        let recent = self.commands.iter().enumerate().skip(first).rev();
        let (place, command) = recent
            .take_while(|(_, command)| !command.uses(buffer))
            .find(|(_, command)| kernels.iter().any(|kernel| kernel.name == command.pipeline.name()))?;
        let params = bytemuck::pod_read_unaligned(&self.params[command.params_offset as usize..][..size_of::<P>()]);
        Some(Earlier {
            place,
            params,
            buffers: command.buffers.iter().map(|used| self.held[&used.id].clone()).collect(),
        })
    }

    /// Puts the one dispatch that `record` makes in place of an earlier one.
    pub(crate) fn amend<P>(
        &mut self,
        earlier: &Earlier<P>,
        record: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        record(self)?;
        self.commands.swap_remove(earlier.place);
        #[cfg(feature = "cuda")]
        {
            let buffers = &self.commands[earlier.place].buffers;
            for (first, _) in self.outputs.iter_mut().filter(|(_, of)| buffers.iter().any(|used| used.id == of.id)) {
                *first = earlier.place.min(*first);
            }
            self.outputs.sort_by_key(|&(first, _)| first);
        }
        Ok(())
    }
}
