//! Tensors as ranges of CUDA's memory.

use anyops_cuda::{Memory, keeping, memory_of};

use super::{Part, Tensor};
use crate::element::Element;
use crate::error::{Result, require};
use crate::runtime::{ALIGNMENT, Device};

impl<T: Element> Tensor<T> {
    /// A tensor over the start of `memory`, or over a copy if kernels could not read it there.
    pub(crate) fn at(device: &Device, memory: &Memory, shape: &[usize], channels_last: bool) -> Result<Self> {
        let (gpu, cuda) = (device.gpu(), device.gpu().cuda()?);
        let stored = Self::stored_shape(device, shape, channels_last)?;
        let bytes = shape.iter().product::<usize>() * size_of::<T>();
        require!(bytes <= memory.bytes(), "a tensor of shape {shape:?} takes {bytes} bytes, but is given {memory:?}");
        if bytes == 0 {
            return Self::uninitialized(device, shape, channels_last);
        }
        let is_aligned =
            memory.address().is_multiple_of(ALIGNMENT as u64) && Self::aligned_step(device, &stored).is_ok();
        if is_aligned && Self::room(shape) <= memory.bytes() {
            return Self::over(device, cuda.adopt(memory, Self::room(shape)).slice(..), shape, channels_last);
        }
        let (source, copy) = (cuda.adopt(memory, bytes), Self::uninitialized(device, shape, channels_last)?);
        gpu.attempt(|| {
            let mut encoder = gpu.encoder();
            for (part, start, bytes) in copy.spans() {
                let target = part.buffer.allocation();
                encoder.copy_buffer_to_buffer(&source, start, &target.raw, target.offset, bytes);
            }
            gpu.queue.submit([encoder.finish()]);
        })?;
        Ok(copy)
    }

    /// A tensor of several parts, all in one allocation. `stored` is the shape in memory order.
    pub(super) fn in_one_piece(device: &Device, stored: &[usize]) -> Result<Self> {
        super::check_size(stored)?;
        let whole = device.memory().allocate_whole(Self::room(stored))?;
        Self::over(device, whole.slice(..), stored, false)
    }

    /// Memory that starts with the elements. Parts that lie apart are copied together.
    pub(crate) fn cuda_memory(&self) -> Result<Memory> {
        let gpu = self.device.gpu();
        gpu.cuda()?;
        require!(!self.is_pending(), "the tensor has no values: its recording has not finished, or failed");
        self.variety.forget();
        let first = &self.parts[0].buffer;
        let is_in_place = |(part, start, _): (&Part, u64, u64)| {
            part.buffer.allocation().raw == first.allocation().raw && part.buffer.allocation().offset == start
        };
        let memory = |raw| memory_of(raw).expect("a CUDA device's tensors are in its memory").clone();
        if self.spans().all(is_in_place) {
            let memory = memory(&first.allocation().raw);
            return Ok(if first.is_pooled() { keeping(&memory, first.clone()) } else { memory });
        }
        let whole = self.device.memory().allocate_whole(Self::room(&self.capacity))?;
        gpu.attempt(|| {
            let mut encoder = gpu.encoder();
            for (part, start, bytes) in self.spans() {
                let source = part.buffer.allocation();
                encoder.copy_buffer_to_buffer(&source.raw, source.offset, &whole, start, bytes);
            }
            gpu.queue.submit([encoder.finish()]);
        })?;
        Ok(memory(&whole))
    }

    fn room(shape: &[usize]) -> usize {
        (shape.iter().product::<usize>() * size_of::<T>()).next_multiple_of(ALIGNMENT)
    }

    /// Each part, with where it starts in the tensor and its length, in bytes.
    fn spans(&self) -> impl Iterator<Item = (&Part, u64, u64)> {
        let in_bytes = |elements: usize| (elements * size_of::<T>()) as u64;
        self.parts.iter().map(move |part| (part, in_bytes(part.range.start), in_bytes(part.range.len())))
    }
}
