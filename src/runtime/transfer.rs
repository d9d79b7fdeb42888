//! Moving bytes between host and device, and waiting for the device.

use std::time::{Duration, Instant};

use futures_channel::oneshot;

use super::device::{Device, Gpu};
use super::pool::{Buffer, create_buffer};
use crate::error::Result;

/// Transfers go in pieces of this size, which bounds their staging memory.
const PIECE_BYTES: usize = 32 << 20;

/// A sleeping thread wakes hundreds of microseconds late, so short waits poll.
const POLL_FOR: Duration = Duration::from_millis(5);

/// Who waits for the device.
#[derive(Clone, Copy)]
pub(crate) enum Waiting {
    ThisThread,
    InBackground,
}

/// The blocking form of an async operation.
pub(crate) fn block_on<F: Future>(operation: impl FnOnce(Waiting) -> F) -> F::Output {
    pollster::block_on(operation(Waiting::ThisThread))
}

/// The start of a buffer that becomes readable when a submission ends.
pub(super) struct Mapping {
    buffer: wgpu::Buffer,
    bytes: u64,
    submission: Option<wgpu::SubmissionIndex>,
    mapped: oneshot::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

impl Mapping {
    pub fn submit(gpu: &Gpu, encoder: wgpu::CommandEncoder, buffer: &wgpu::Buffer, bytes: u64) -> Self {
        let (sender, mapped) = oneshot::channel();
        encoder.map_buffer_on_submit(buffer, wgpu::MapMode::Read, ..bytes, |result| _ = sender.send(result));
        Self { buffer: buffer.clone(), bytes, submission: gpu.queue.submit([encoder.finish()]), mapped }
    }

    pub async fn read<T>(mut self, device: &Device, waiting: Waiting, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let submission = self.submission.take();
        let mapped = match waiting {
            Waiting::ThisThread => match self.poll_briefly(device)? {
                Some(mapped) => Ok(mapped),
                None => {
                    device.wait_for(submission)?;
                    self.mapped.await
                }
            },
            Waiting::InBackground => {
                let (sender, waited) = oneshot::channel();
                let waiter = device.clone();
                std::thread::Builder::new()
                    .spawn(move || sender.send(waiter.wait_for(submission)))
                    .map_err(|error| device.failure(error))?;
                waited.await.map_err(|error| device.failure(error))??;
                self.mapped.await
            }
        };
        device.check_not_lost()?;
        mapped.map_err(|error| device.failure(error))?.map_err(|error| device.failure(error))?;
        let buffer = self.buffer;
        device.with_gpu(move |_| {
            let value = read(&buffer.get_mapped_range(..self.bytes).map_err(|error| device.failure(error))?);
            buffer.unmap();
            Ok(value)
        })
    }

    fn poll_briefly(&mut self, device: &Device) -> Result<Option<Result<(), wgpu::BufferAsyncError>>> {
        let start = Instant::now();
        // A software adapter needs the core that polling would take.
        while !device.adapter().is_software() && start.elapsed() < POLL_FOR {
            device.poll(wgpu::PollType::Poll)?;
            if let Ok(Some(mapped)) = self.mapped.try_recv() {
                return Ok(Some(mapped));
            }
        }
        Ok(None)
    }
}

impl Device {
    fn poll(&self, how: wgpu::PollType) -> Result<()> {
        self.with_gpu(|gpu| gpu.device.poll(how)).map(drop).map_err(|error| self.failure(error))
    }

    fn wait_for(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Result<()> {
        self.poll(wgpu::PollType::Wait { submission_index, timeout: None })
    }

    /// Copies `bytes` to the start of `buffer`, ahead of all work that is submitted later.
    pub(crate) fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        let raw = &buffer.allocation().raw;
        let (words, tail) = bytes.split_at(bytes.len() / 4 * 4);
        for (index, piece) in words.chunks(PIECE_BYTES).enumerate() {
            self.try_gpu(|gpu| gpu.queue.write_buffer(raw, (index * PIECE_BYTES) as u64, piece))?;
            if bytes.len() > PIECE_BYTES {
                self.wait_for(self.try_gpu(|gpu| gpu.queue.submit([]))?)?;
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
        let staging_bytes = target.len().clamp(1, PIECE_BYTES).next_multiple_of(4) as u64;
        let staging = self.try_gpu(|gpu| create_buffer(&gpu.device, staging_bytes, usage))?;
        for (index, piece) in target.chunks_mut(PIECE_BYTES).enumerate() {
            let (start, bytes) = ((offset + index * PIECE_BYTES) as u64, piece.len().next_multiple_of(4) as u64);
            let mapping = self.try_gpu(|gpu| {
                let mut encoder = gpu.device.create_command_encoder(&Default::default());
                encoder.copy_buffer_to_buffer(&buffer.allocation().raw, start, &staging, 0, bytes);
                Mapping::submit(gpu, encoder, &staging, bytes)
            })?;
            mapping.read(self, waiting, |mapped| piece.copy_from_slice(&mapped[..piece.len()])).await?;
        }
        self.with_gpu(|_| drop(staging));
        Ok(())
    }
}
