//! The mappable buffers that transfers pass through. They are kept, as new ones cost more than the copy.

use wgpu::MapMode;

use super::device::Device;
use super::mapping::Mapping;
use super::platform::Waiting;
use crate::error::Result;

/// Large enough to hide the cost of a submission, and small enough that modest arrays are shared among threads.
pub(super) const STAGING_BYTES: usize = 2 << 20;

/// Enough for one transfer each way.
const MAX_IDLE: usize = 32;

pub(super) struct StagingBuffer {
    raw: wgpu::Buffer,
    mode: MapMode,
    /// A buffer for writing asks to be mapped again as soon as it has been submitted.
    remapping: Option<Mapping>,
    /// Where strided elements are gathered: mapped memory may be uncached, and slow to write out of order.
    pub scratch: Vec<u32>,
}

/// A staging buffer in use. Unless it is [given back](Self::give_back) its state is unknown, and it is dropped.
pub(super) struct Staging<'a> {
    /// Taken only on the way out.
    buffer: Option<StagingBuffer>,
    device: &'a Device,
}

impl<'a> Staging<'a> {
    pub fn bytes(device: &Device) -> usize {
        STAGING_BYTES.min(device.buffer_limit())
    }

    pub fn take(device: &'a Device, mode: MapMode) -> Result<Self> {
        let idle = device.pool().with(|stock| {
            let index = stock.staging.iter().position(|idle| idle.mode == mode)?;
            Some(stock.staging.remove(index))
        });
        let usage = match mode {
            MapMode::Read => wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST,
            MapMode::Write => wgpu::BufferUsages::MAP_WRITE | wgpu::BufferUsages::COPY_SRC,
        };
        let (size, mapped_at_creation) = (Self::bytes(device) as u64, mode == MapMode::Write);
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation };
        let buffer = match idle {
            Some(buffer) => buffer,
            None => {
                let raw = device.making_room(|| device.try_gpu(|gpu| gpu.device.create_buffer(&descriptor)))?;
                StagingBuffer { raw, mode, remapping: None, scratch: vec![] }
            }
        };
        Ok(Self { buffer: Some(buffer), device })
    }

    /// Submits a copy of whole words, and of the last one if there is such, to `target`. It is not waited for.
    pub async fn upload(
        &mut self,
        (words, last): (&[u8], Option<[u8; 4]>),
        target: &wgpu::Buffer,
        start: u64,
        waiting: Waiting,
    ) -> Result<()> {
        let device = self.device;
        if let Some(remapping) = self.remapping.take() {
            remapping.wait(device, waiting).await?;
        }
        let (raw, last) = (&self.raw, last.as_ref().map_or(&[][..], |word| word));
        let bytes = (words.len() + last.len()) as u64;
        let remapping = device.try_gpu(|gpu| {
            let mut mapped = raw.get_mapped_range_mut(..bytes).map_err(|error| device.failure(error))?;
            mapped.slice(..words.len()).copy_from_slice(words);
            mapped.slice(words.len()..).copy_from_slice(last);
            drop(mapped);
            raw.unmap();
            let mut encoder = gpu.device.create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(raw, 0, target, start, bytes);
            Ok(Mapping::after(gpu, encoder, raw, MapMode::Write, raw.size()))
        })??;
        self.remapping = Some(remapping);
        Ok(())
    }

    /// Hands exactly `bytes` bytes of `source` to `read`.
    pub async fn download<T>(
        &self,
        source: &wgpu::Buffer,
        start: u64,
        bytes: usize,
        waiting: Waiting,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        let whole_words = bytes.next_multiple_of(4) as u64;
        let mapping = self.device.try_gpu(|gpu| {
            let mut encoder = gpu.device.create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(source, start, &self.raw, 0, whole_words);
            Mapping::after(gpu, encoder, &self.raw, MapMode::Read, whole_words)
        })?;
        mapping.read(self.device, &self.raw, waiting, |mapped| read(&mapped[..bytes])).await
    }

    pub fn give_back(mut self) {
        self.device.pool().with(|stock| {
            if stock.staging.len() < MAX_IDLE {
                stock.staging.extend(self.buffer.take());
            }
        });
    }
}

impl std::ops::Deref for Staging<'_> {
    type Target = StagingBuffer;

    fn deref(&self) -> &StagingBuffer {
        self.buffer.as_ref().expect("a buffer in use has not been given back")
    }
}

impl std::ops::DerefMut for Staging<'_> {
    fn deref_mut(&mut self) -> &mut StagingBuffer {
        self.buffer.as_mut().expect("a buffer in use has not been given back")
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        self.device.with_gpu(|_| self.buffer = None);
    }
}
