//! What kernels tell the host: counts, and breaches of the rules that only the device can check.
//!
//! Each running recording has a report of its own, which the same submission copies back. So lengths and faults cost no
//! second round trip, and one thread never gets another's error.

use std::sync::{Arc, OnceLock};

use super::gpu::Waiting;
use super::memory::{Buffer, Memory, Run};
use crate::error::{Error, NthCall};

/// A word of the recording's report: a small buffer that starts as zeros, and that the host reads when the work ends.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Slot(u32);

impl Slot {
    /// The position in `report`. It is never 0, which kernels take to mean no slot.
    pub fn index(self) -> u32 {
        self.0
    }

    pub fn plus(self, words: usize) -> Self {
        Self(self.0 + words as u32)
    }
}

/// The report of a recording, present once it has finished without an error.
#[derive(Clone, Default)]
pub(crate) struct Outcome(Arc<Awaited>);

#[derive(Default)]
struct Awaited {
    report: OnceLock<Vec<u32>>,
    /// Each [`Length`] has a clone. Other slots only serve kernels, or hold faults.
    lengths: Arc<()>,
}

/// A slot that the host may ask for, as long as this lives.
#[derive(Clone)]
pub(crate) struct Length {
    pub slot: Slot,
    _claim: Arc<()>,
}

impl Outcome {
    pub fn is_ready(&self) -> bool {
        self.0.report.get().is_some()
    }

    pub fn value(&self, length: &Length) -> Option<usize> {
        self.0.report.get().map(|report| report[length.slot.0 as usize] as usize)
    }

    pub(super) fn publish(&self, report: Vec<u32>) {
        self.0.report.get_or_init(|| report);
    }

    pub fn length(&self, slot: Slot) -> Length {
        Length { slot, _claim: self.0.lengths.clone() }
    }

    #[cfg(feature = "cuda")]
    pub(super) fn has_length(&self) -> bool {
        Arc::strong_count(&self.0.lengths) > 1
    }

    pub fn is_same(&self, other: &Outcome) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// The rules of one recording, in the order in which they are looked at.
#[derive(Default)]
pub(super) struct Faults {
    rules: Vec<Fault>,
    /// The calls so far that may have rules.
    pub calls: Vec<&'static str>,
    /// The recording is the library's own, and its caller knows of only one call.
    pub is_one_call: bool,
}

#[derive(Clone)]
pub(super) struct Fault {
    slot: Slot,
    input: Buffer,
    row_words: usize,
    describe: Arc<DescribeRow>,
    call: Option<NthCall>,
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
        let call = self.calls.last().map(|&last| (last, self.calls.iter().filter(|&&op| op == last).count()));
        self.rules.push(Fault { slot, input: input.clone(), row_words, describe: Arc::new(describe), call });
    }

    #[cfg(feature = "cuda")]
    pub fn count(&self) -> usize {
        self.rules.len()
    }

    /// The first rule that a report says was broken, and the first row that broke it.
    pub fn first_in(&self, report: &[u32]) -> Option<(Fault, usize)> {
        let flag = |fault: &Fault| report[fault.slot.index() as usize];
        self.rules.iter().find(|fault| flag(fault) != 0).map(|fault| (fault.clone(), !flag(fault) as usize))
    }
}

impl Fault {
    /// Fetches the row, so that the error can quote it.
    pub async fn describe(&self, memory: &Memory, row: usize, waiting: Waiting) -> Error {
        let run = Run { buffer: &self.input, first_byte: row * 4 * self.row_words, elements: self.row_words };
        match memory.read(&[run], waiting).await {
            Ok(words) => (self.describe)(row, &words).found_in(self.call),
            Err(error) => error,
        }
    }
}
