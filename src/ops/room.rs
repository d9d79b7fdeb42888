//! Limits that depend on the device. Ops check them from shapes alone, before anything is uploaded or allocated.

use std::fmt::Display;

use crate::error::{Result, within_limit};
use crate::runtime::Device;

/// More than any device holds, in the one input that no output's limit bounds.
const MAX_INPUT_ELEMENTS: u64 = 1 << 36;

fn product(factors: &[usize]) -> u64 {
    factors.iter().fold(1, |product, &factor| product.saturating_mul(factor as u64))
}

impl Device {
    /// Refuses a thing that must lie in one buffer, if its bytes, the product of `factors`, are too many.
    pub(super) fn check_fits(&self, what: impl Display, factors: &[usize]) -> Result<()> {
        let bytes = usize::try_from(product(factors)).unwrap_or(usize::MAX);
        within_limit(format_args!("the size in bytes of {what} on this device"), bytes, self.buffer_limit())
    }
}

/// Refuses to upload an array that could only be a broadcast view or a mistake.
pub(super) fn check_upload(name: impl Display, shape: &[usize]) -> Result<()> {
    let in_millions = |elements: u64| usize::try_from(elements.div_ceil(1 << 20)).unwrap_or(usize::MAX);
    let what = format_args!("the size of {name}, of shape {shape:?}, in units of 2^20 elements");
    within_limit(what, in_millions(product(shape)), in_millions(MAX_INPUT_ELEMENTS))
}
