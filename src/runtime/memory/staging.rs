//! The mappable buffers that transfers pass through. They are kept, as new ones cost more than the copy.

use std::sync::Arc;

use wgpu::MapMode;

use crate::error::Result;
use crate::runtime::gpu::{Gpu, InTurn, Mapping, Waiting, unique_id};

/// Large enough to hide the cost of a submission, and small enough that modest arrays are shared among threads.
pub(super) const STAGING_BYTES: usize = 2 << 20;

/// Room for the proof that a download ran.
const STAMP_BYTES: u64 = 8;

pub(super) struct Staging {
    raw: InTurn<wgpu::Buffer>,
    pub mode: MapMode,
    /// A buffer for writing asks to be mapped again as soon as it has been submitted.
    remapping: Option<Mapping>,
    /// Where strided elements are gathered: mapped memory may be uncached, and slow to write out of order.
    pub scratch: Vec<u32>,
}

impl Staging {
    pub fn bytes(gpu: &Gpu) -> usize {
        STAGING_BYTES.min(gpu.buffer_limit)
    }

    pub fn new(gpu: &Gpu, mode: MapMode) -> Result<Self> {
        let usage = match mode {
            MapMode::Read => wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST,
            MapMode::Write => wgpu::BufferUsages::MAP_WRITE | wgpu::BufferUsages::COPY_SRC,
        };
        let (size, mapped_at_creation) = (Self::bytes(gpu) as u64 + STAMP_BYTES, mode == MapMode::Write);
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation };
        let raw = gpu.attempt(|| gpu.turns.keep(gpu.device.create_buffer(&descriptor)))?;
        Ok(Self { raw, mode, remapping: None, scratch: vec![] })
    }

    /// Submits a copy of whole words, and of the last one if there is such, to `target`. It is not waited for.
    pub async fn upload(
        &mut self,
        gpu: &Arc<Gpu>,
        (words, last): (&[u8], Option<[u8; 4]>),
        target: &wgpu::Buffer,
        start: u64,
        waiting: Waiting,
    ) -> Result<()> {
        if let Some(remapping) = self.remapping.take() {
            remapping.wait(gpu, waiting).await?;
        }
        let (raw, last) = (&self.raw, last.as_ref().map_or(&[][..], |word| word));
        let bytes = (words.len() + last.len()) as u64;
        let remapping = gpu.attempt(|| {
            let mut mapped = raw.get_mapped_range_mut(..bytes).map_err(|error| gpu.failure(error))?;
            mapped.slice(..words.len()).copy_from_slice(words);
            mapped.slice(words.len()..).copy_from_slice(last);
            drop(mapped);
            raw.unmap();
            let mut encoder = gpu.encoder();
            encoder.copy_buffer_to_buffer(raw, 0, target, start, bytes);
            Ok(Mapping::after(gpu, encoder, raw, MapMode::Write, raw.size()))
        })??;
        self.remapping = Some(remapping);
        Ok(())
    }

    /// Hands exactly `bytes` bytes of `source` to `read`.
    pub async fn download<T>(
        &self,
        gpu: &Arc<Gpu>,
        source: &wgpu::Buffer,
        start: u64,
        bytes: usize,
        waiting: Waiting,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        let whole_words = bytes.next_multiple_of(4) as u64;
        // The host stamps two words, and the command buffer of the copy ends by clearing the second.
        let stamp = gpu.wants_proof.then(|| !unique_id() as u32);
        let mapping = gpu.attempt(|| {
            let mut encoder = gpu.encoder();
            encoder.copy_buffer_to_buffer(source, start, &self.raw, 0, whole_words);
            if let Some(stamp) = stamp {
                gpu.queue.write_buffer(&self.raw, whole_words, bytemuck::bytes_of(&[stamp; 2]));
                encoder.clear_buffer(&self.raw, whole_words + 4, Some(4));
            }
            Mapping::after(gpu, encoder, &self.raw, MapMode::Read, whole_words + stamp.map_or(0, |_| STAMP_BYTES))
        })?;
        let has_run = |mapped: &[u8]| stamp.is_none_or(|stamp| mapped.ends_with(bytemuck::bytes_of(&[stamp, 0])));
        let value = mapping.read(gpu, &self.raw, waiting, |mapped| has_run(mapped).then(|| read(&mapped[..bytes])));
        value.await?.ok_or_else(|| gpu.cut_short())
    }
}
