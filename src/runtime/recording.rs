//! A chain of ops that is planned on the host and then run as one submission.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use super::device::Device;
use super::dispatch::Command;
use super::faults::Faults;
use super::platform::{Waiting, block_on};
use super::pool::Buffer;
use super::timing::Timestamps;
use crate::error::{Error, Result};

/// Ops on [`Tensor`](crate::Tensor)s, to be run together by [`finish`](Self::finish).
///
/// Each op checks its arguments and returns its outputs at once, so that the next op can take them. They hold
/// values only once the recording has finished; until then, only this recording accepts them.
///
/// ```
/// use anyops::{Device, ndarray::array};
///
/// let device = Device::shared()?;
/// let boxes = device.upload(&array![[0., 0., 10., 10.], [1., 0., 11., 10.]])?;
///
/// let mut recording = device.record();
/// let strict = recording.nms(&boxes, None, None, 0.5)?;
/// let lenient = recording.nms(&boxes, None, None, 0.9)?;
/// recording.finish()?;
///
/// assert_eq!(strict.keep.shape(), [1]);
/// assert_eq!(lenient.keep.download()?, array![0, 1].into_dyn());
/// # Ok::<(), anyops::Error>(())
/// ```
#[must_use = "nothing runs until `finish` is called"]
pub struct Recording {
    pub(super) commands: Vec<Command>,
    /// The commands before which a new submission starts.
    pub(super) breaks: Vec<usize>,
    /// What has been [spent](Self::spend) on the last submission.
    pub(super) work: u64,
    pub(super) params: Vec<u8>,
    pub(super) report_words: usize,
    /// Every buffer that a command uses, by id, so that nobody else borrows it before the submission.
    pub(super) held: BTreeMap<u64, Buffer>,
    pub(super) faults: Faults,
    outcome: Outcome,
    device: Device,
}

/// A word of the recording's report: a small buffer that starts as zeros, and that the host reads when the work ends.
#[derive(Clone, Copy, Debug)]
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
pub(crate) struct Outcome(Arc<OnceLock<Vec<u32>>>);

impl Outcome {
    pub fn is_ready(&self) -> bool {
        self.0.get().is_some()
    }

    pub fn value(&self, slot: Slot) -> Option<usize> {
        self.0.get().map(|report| report[slot.0 as usize] as usize)
    }

    pub(super) fn publish(&self, report: Vec<u32>) {
        self.0.get_or_init(|| report);
    }

    pub fn is_same(&self, other: &Outcome) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Device {
    /// Starts a chain of ops on tensors.
    pub fn record(&self) -> Recording {
        Recording {
            device: self.clone(),
            commands: vec![],
            breaks: vec![],
            work: 0,
            params: vec![],
            report_words: 1,
            held: BTreeMap::new(),
            faults: Faults::default(),
            outcome: Outcome::default(),
        }
    }

    /// Records one op and waits for it, as the array level does.
    pub(crate) fn run_alone<Output>(&self, op: impl FnOnce(&mut Recording) -> Result<Output>) -> Result<Output> {
        let mut recording = self.record();
        let output = op(&mut recording)?;
        recording.finish()?;
        Ok(output)
    }
}

impl Recording {
    /// Runs the recorded ops and waits for them.
    ///
    /// # Errors
    ///
    /// Fails if the device does, or if it finds a fault in the data, such as a batch index out of range. The error
    /// is then the one that the op's [`cpu`](crate::cpu) function gives, and no output of the recording can be used.
    pub fn finish(self) -> Result<()> {
        block_on(|waiting| self.run(Timestamps::Off, waiting)).map(drop)
    }

    /// Like [`finish`](Self::finish), without blocking the thread. It needs no particular executor.
    pub async fn finish_async(self) -> Result<()> {
        self.run(Timestamps::Off, Waiting::InBackground).await.map(drop)
    }

    /// Finishes, and returns the name and device microseconds of each timed span. Without timestamps there is none.
    pub(crate) async fn run(self, timestamps: Timestamps, waiting: Waiting) -> Result<Vec<(&'static str, f64)>> {
        let (report, spans) = self.submit(timestamps, waiting).await?;
        if let Some((fault, row)) = self.faults.first_in(&report) {
            return Err(fault.describe(&self.device, row, waiting).await);
        }
        self.outcome.publish(report);
        Ok(spans)
    }

    pub(crate) fn device(&self) -> &Device {
        &self.device
    }

    pub(crate) fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// A buffer with any contents. One that earlier commands of this recording have done with is used again.
    pub(crate) fn scratch(&mut self, what: &str, bytes: usize) -> Result<Buffer> {
        let sizes = bytes as u64..=self.device.size_class(bytes);
        let is_free = |held: &&Buffer| sizes.contains(&held.allocation().size) && held.is_spare();
        match self.held.values().find(is_free) {
            Some(buffer) => Ok(buffer.clone()),
            None => self.device.allocate(what, bytes),
        }
    }

    pub(super) fn hold(&mut self, buffer: &Buffer) {
        self.held.entry(buffer.allocation().id).or_insert_with(|| buffer.clone());
    }

    /// The first of `count` consecutive words of the report.
    pub(crate) fn slots(&mut self, count: usize) -> Slot {
        self.report_words += count;
        Slot((self.report_words - count) as u32)
    }

    /// A slot for the kernels' `flag_row`. If they flag any, `describe` gets the first such row of `input`.
    ///
    /// Faults are looked at in the order of these calls.
    pub(crate) fn watch_rows(
        &mut self,
        input: &Buffer,
        row_words: usize,
        describe: impl Fn(usize, &[u32]) -> Error + Send + Sync + 'static,
    ) -> Slot {
        let slot = self.slots(1);
        self.faults.watch(slot, input, row_words, describe);
        slot
    }

    /// Ends the submission here, so that long work stays clear of the system's watchdog. Nothing is waited for.
    pub(crate) fn break_submission(&mut self) {
        self.breaks.push(self.commands.len());
        self.work = 0;
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recording").field("device", &self.device).field("dispatches", &self.commands.len()).finish()
    }
}
