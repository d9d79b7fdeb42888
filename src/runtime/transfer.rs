//! Moving bytes between host and device.

use futures_channel::oneshot;

use super::device::{Device, Gpu};
use super::platform::{Submission, Waiting};
use super::pool::{Buffer, create_buffer};
use crate::error::Result;

/// Transfers go in pieces of this size, which bounds their staging memory.
const PIECE_BYTES: usize = 32 << 20;

/// The start of a buffer that becomes readable when a submission ends.
pub(super) struct Mapping {
    buffer: wgpu::Buffer,
    bytes: u64,
    submission: Submission,
    mapped: oneshot::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

impl Mapping {
    pub fn submit(gpu: &Gpu, encoder: wgpu::CommandEncoder, buffer: &wgpu::Buffer, bytes: u64) -> Self {
        let submission = Submission::new(gpu, encoder);
        let (sender, mapped) = oneshot::channel();
        buffer.map_async(wgpu::MapMode::Read, ..bytes, |result| _ = sender.send(result));
        Self { buffer: buffer.clone(), bytes, submission, mapped }
    }

    pub async fn read<T>(self, device: &Device, waiting: Waiting, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let mapped = self.submission.wait(device, self.mapped, waiting).await?;
        device.check_not_lost()?;
        mapped.map_err(|error| device.failure(error))?;
        let buffer = self.buffer;
        device.with_gpu(move |_| {
            let value = read(&buffer.get_mapped_range(..self.bytes).map_err(|error| device.failure(error))?);
            buffer.unmap();
            Ok(value)
        })
    }
}

impl Device {
    fn piece_bytes(&self) -> usize {
        PIECE_BYTES.min(self.buffer_limit())
    }

    /// Copies `bytes` to the start of `buffer`, ahead of all work that is submitted later.
    pub(crate) fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        let raw = &buffer.allocation().raw;
        let (words, tail) = bytes.split_at(bytes.len() / 4 * 4);
        for (index, piece) in words.chunks(PIECE_BYTES).enumerate() {
            self.try_gpu(|gpu| gpu.queue.write_buffer(raw, (index * PIECE_BYTES) as u64, piece))?;
            if bytes.len() > PIECE_BYTES {
                self.try_gpu(|gpu| gpu.queue.submit([]))?;
                self.drain_queue()?;
            }
        }
        if !tail.is_empty() {
            let mut word = [0; 4];
            word[..tail.len()].copy_from_slice(tail);
            self.try_gpu(|gpu| gpu.queue.write_buffer(raw, words.len() as u64, &word))?;
        }
        Ok(())
    }

    /// Fills `target` from `buffer`, starting at a byte offset that is a multiple of 4.
    pub(crate) async fn read(&self, buffer: &Buffer, offset: usize, target: &mut [u8], waiting: Waiting) -> Result<()> {
        let usage = wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST;
        let (source, piece_bytes) = (buffer.allocation(), self.piece_bytes());
        let staging_bytes = target.len().clamp(1, piece_bytes).next_multiple_of(4) as u64;
        let staging = self.try_gpu(|gpu| create_buffer(&gpu.device, staging_bytes, usage))?;
        for (index, piece) in target.chunks_mut(piece_bytes).enumerate() {
            let (start, bytes) = ((offset + index * piece_bytes) as u64, piece.len().next_multiple_of(4) as u64);
            let mapping = self.try_gpu(|gpu| {
                let mut encoder = gpu.device.create_command_encoder(&Default::default());
                encoder.copy_buffer_to_buffer(&source.raw, source.offset + start, &staging, 0, bytes);
                Mapping::submit(gpu, encoder, &staging, bytes)
            })?;
            mapping.read(self, waiting, |mapped| piece.copy_from_slice(&mapped[..piece.len()])).await?;
        }
        self.with_gpu(|_| drop(staging));
        Ok(())
    }
}
