//! Waiting for submitted work, and for the buffers that the host may touch once it has ended.

#[cfg_attr(target_family = "wasm", path = "web.rs")]
#[cfg_attr(not(target_family = "wasm"), path = "native.rs")]
mod current;

use std::sync::Arc;
use std::sync::atomic::Ordering;

pub(crate) use current::Submission;
use futures_channel::oneshot;

use super::handle::Gpu;
use super::platform::Waiting;
use crate::error::Result;

/// A request to map the start of a buffer.
pub(crate) struct Mapping {
    bytes: u64,
    submission: Submission,
    mapped: oneshot::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

impl Mapping {
    /// Submits `encoder`, which must have no callbacks of its own, and asks for `buffer` to be mapped after it.
    pub fn after(
        gpu: &Gpu,
        encoder: wgpu::CommandEncoder,
        buffer: &wgpu::Buffer,
        mode: wgpu::MapMode,
        bytes: u64,
    ) -> Self {
        gpu.unsubmitted_bytes.store(0, Ordering::Relaxed);
        let submission = Submission::new(gpu, encoder);
        let (sender, mapped) = oneshot::channel();
        buffer.map_async(mode, ..bytes, |result| _ = sender.send(result));
        Self { bytes, submission, mapped }
    }

    pub async fn wait(self, gpu: &Arc<Gpu>, waiting: Waiting) -> Result<()> {
        let mapped = self.submission.wait(gpu, self.mapped, waiting).await?;
        gpu.check_not_lost()?;
        mapped.map_err(|error| gpu.failure(error))
    }

    /// Waits, reads the mapped bytes, and unmaps them.
    pub async fn read<T>(
        self,
        gpu: &Arc<Gpu>,
        buffer: &wgpu::Buffer,
        waiting: Waiting,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        let bytes = self.bytes;
        self.wait(gpu, waiting).await?;
        gpu.turns.take(|| {
            let value = read(&buffer.get_mapped_range(..bytes).map_err(|error| gpu.failure(error))?);
            buffer.unmap();
            Ok(value)
        })
    }
}
