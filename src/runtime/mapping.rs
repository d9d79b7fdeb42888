//! Buffers that the host may touch once a submission has ended.

use futures_channel::oneshot;

use super::device::{Device, Gpu};
use super::platform::{Submission, Waiting};
use crate::error::Result;

/// A request to map the start of a buffer.
pub(super) struct Mapping {
    bytes: u64,
    submission: Submission,
    mapped: oneshot::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

impl Mapping {
    /// Submits `encoder`, and asks for `buffer` to be mapped after it.
    pub fn after(
        gpu: &Gpu,
        encoder: wgpu::CommandEncoder,
        buffer: &wgpu::Buffer,
        mode: wgpu::MapMode,
        bytes: u64,
    ) -> Self {
        let submission = gpu.submit(encoder);
        let (sender, mapped) = oneshot::channel();
        buffer.map_async(mode, ..bytes, |result| _ = sender.send(result));
        Self { bytes, submission, mapped }
    }

    pub async fn wait(self, device: &Device, waiting: Waiting) -> Result<()> {
        let mapped = self.submission.wait(device, self.mapped, waiting).await?;
        device.check_not_lost()?;
        mapped.map_err(|error| device.failure(error))
    }

    /// Waits, reads the mapped bytes, and unmaps them.
    pub async fn read<T>(
        self,
        device: &Device,
        buffer: &wgpu::Buffer,
        waiting: Waiting,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        let bytes = self.bytes;
        self.wait(device, waiting).await?;
        device.with_gpu(|_| {
            let value = read(&buffer.get_mapped_range(..bytes).map_err(|error| device.failure(error))?);
            buffer.unmap();
            Ok(value)
        })
    }
}
