//! Moving bytes on a stream.

use super::device::Device;
use super::encoder::Span;
use crate::driver::call;
use crate::error::Result;
use crate::gpu::Current;
use crate::kernel::argument;
use crate::stream::Stream;

const THREADS: u32 = 256;
/// Up to here, one block of one kernel beats a copy and a clear by the driver.
const MOST_TAKEN: u64 = 4096;
/// The size of `Piece` in `write.cu`.
const PIECE_BYTES: usize = 4000;

impl Span {
    pub fn address(&self) -> Result<u64> {
        self.buffer.address(self.offset, self.bytes)
    }

    pub fn copy(&self, current: &Current, stream: Stream, to: &Span) -> Result<()> {
        // SAFETY: the spans are as long, and within their buffers.
        unsafe { call!(current.driver, cuMemcpyAsync(to.address()?, self.address()?, self.bytes as usize, stream.0)) }
    }

    pub fn clear(&self, current: &Current, stream: Stream) -> Result<()> {
        // SAFETY: the span is within its buffer.
        unsafe { call!(current.driver, cuMemsetD8Async(self.address()?, 0, self.bytes as usize, stream.0)) }
    }
}

impl Device {
    /// Copies a span, and clears it.
    pub(super) fn take(&self, current: &Current, stream: Stream, from: &Span, to: &Span) -> Result<()> {
        if from.bytes > MOST_TAKEN {
            return from.copy(current, stream, to).and_then(|()| from.clear(current, stream));
        }
        let kernel = self.kernel(current, &self.take_kernel, "take_bytes", || include_str!("take.cu").into())?;
        let (source, target, bytes) = (from.address()?, to.address()?, from.bytes as u32);
        let arguments = [argument(&target), argument(&source), argument(&bytes)];
        // SAFETY: these are its arguments, and the spans are as long.
        unsafe { kernel.launch(current, stream, [1; 3], [THREADS, 1, 1], &arguments) }
    }

    /// Fills a span with `bytes`, which have been read when it returns.
    pub(super) fn upload(&self, current: &Current, stream: Stream, bytes: &[u8], to: &Span) -> Result<()> {
        let start = to.buffer.address(to.offset, bytes.len() as u64)?;
        if !stream.is_capturing(current)? {
            // SAFETY: the target is within its buffer. The driver stages pageable memory before it returns.
            return unsafe {
                call!(current.driver, cuMemcpyHtoDAsync_v2(start, bytes.as_ptr().cast(), bytes.len(), stream.0))
            };
        }
        // A graph would read the host's memory at each replay. A kernel's arguments are kept in the graph.
        let kernel = self.kernel(current, &self.write_kernel, "write_bytes", || include_str!("write.cu").into())?;
        for (target, chunk) in (start..).step_by(PIECE_BYTES).zip(bytes.chunks(PIECE_BYTES)) {
            let (mut piece, count) = ([0_u8; PIECE_BYTES], chunk.len() as u32);
            piece[..chunk.len()].copy_from_slice(chunk);
            let arguments = [argument(&target), argument(&piece), argument(&count)];
            // SAFETY: these are its arguments, and the target is within its buffer.
            unsafe { kernel.launch(current, stream, [1; 3], [THREADS, 1, 1], &arguments)? };
        }
        Ok(())
    }
}
