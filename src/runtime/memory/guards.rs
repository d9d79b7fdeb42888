//! For tests: buffers that start as poison, and end in guard words. Indices have no sign, so none is needed in front.

use super::allocate::Memory;
use super::pool::Buffer;
use super::transfer::{Run, Source};
use crate::error::Result;
use crate::runtime::gpu::{GUARD_BYTES, Waiting};

/// A NaN as an f32 and as two f16, and far too large as an index.
const POISON: u32 = 0x7fc0_7fc0;

impl Memory {
    pub fn poison(&self, buffer: &Buffer) -> Result<()> {
        let fill = |_, bytes: &mut [u8]| bytemuck::cast_slice_mut(bytes).fill(POISON);
        self.write(buffer, Source::Scattered(buffer.allocation().size as usize, &fill))
    }

    pub async fn check_guards(&self, buffers: Vec<&Buffer>, waiting: Waiting) -> Result<()> {
        for buffer in buffers.into_iter().filter(|buffer| buffer.is_pooled()) {
            let first_byte = buffer.allocation().size as usize - GUARD_BYTES;
            let guard = self.read(&[Run { buffer, first_byte, elements: GUARD_BYTES / 4 }], waiting).await?;
            if let Some(word) = guard.iter().position(|&word: &u32| word != POISON) {
                return Err(self
                    .gpu
                    .failure(format_args!("a kernel wrote word {word} past a buffer of {first_byte} bytes")));
            }
        }
        Ok(())
    }
}
