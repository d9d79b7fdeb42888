//! Rules about the rows of an input that only the device can check.

use std::sync::Arc;

use super::device::Device;
use super::platform::Waiting;
use super::pool::Buffer;
use super::recording::Slot;
use super::transfer::Run;
use crate::error::Error;

/// The rules of one recording, in the order in which they are looked at.
#[derive(Default)]
pub(super) struct Faults(Vec<Fault>);

#[derive(Clone)]
pub(super) struct Fault {
    slot: Slot,
    input: Buffer,
    row_words: usize,
    describe: Arc<DescribeRow>,
}

type DescribeRow = dyn Fn(usize, &[u32]) -> Error + Send + Sync;

impl Faults {
    pub fn watch(
        &mut self,
        slot: Slot,
        input: &Buffer,
        row_words: usize,
        describe: impl Fn(usize, &[u32]) -> Error + Send + Sync + 'static,
    ) {
        self.0.push(Fault { slot, input: input.clone(), row_words, describe: Arc::new(describe) });
    }

    /// The first rule that a report says was broken, and the first row that broke it.
    pub fn first_in(&self, report: &[u32]) -> Option<(Fault, usize)> {
        let flag = |fault: &Fault| report[fault.slot.index() as usize];
        self.0.iter().find(|fault| flag(fault) != 0).map(|fault| (fault.clone(), !flag(fault) as usize))
    }
}

impl Fault {
    /// Fetches the row, so that the error can quote it.
    pub async fn describe(&self, device: &Device, row: usize, waiting: Waiting) -> Error {
        let run = Run { buffer: &self.input, first_byte: row * 4 * self.row_words, elements: self.row_words };
        match device.read(&[run], waiting).await {
            Ok(words) => (self.describe)(row, &words),
            Err(error) => error,
        }
    }
}
