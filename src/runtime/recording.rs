//! A chain of ops that is planned on the host and then run as one submission.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::device::Device;
use super::memory::{Allocation, Buffer};
use super::pipelines::Pipeline;
use super::report::{Faults, Outcome, Slot};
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
    /// Each output's memory, and the first command that may write it.
    #[cfg(feature = "cuda")]
    pub(super) outputs: Vec<(usize, Arc<Allocation>)>,
    #[cfg(feature = "cuda")]
    slab: Option<super::memory::Slab>,
    outcome: Outcome,
    device: Device,
}

/// A recorded dispatch.
pub(super) struct Command {
    pub pipeline: Arc<Pipeline>,
    pub buffers: Vec<Arc<Allocation>>,
    pub params_offset: u32,
    pub workgroups: Workgroups,
}

pub(super) enum Workgroups {
    Direct(u32, u32),
    Indirect(Arc<Allocation>),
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
            #[cfg(feature = "cuda")]
            outputs: vec![],
            #[cfg(feature = "cuda")]
            slab: None,
            outcome: Outcome::default(),
        }
    }
}

impl Recording {
    /// The device that will run it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    pub(crate) fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// A buffer with any contents. One that earlier commands of this recording have done with is used again.
    pub(crate) fn scratch(&mut self, what: &str, bytes: usize) -> Result<Buffer> {
        self.spare(bytes, |_| true).map_or_else(|| self.new_scratch(what, bytes), Ok)
    }

    pub(super) fn new_scratch(&mut self, what: &str, bytes: usize) -> Result<Buffer> {
        #[cfg(feature = "cuda")]
        if let Some(piece) = self.device.memory().cut_from(&mut self.slab, bytes)? {
            return Ok(piece);
        }
        self.device.allocate(what, bytes)
    }

    /// Like [`scratch`](Self::scratch), for all or part of a tensor. It is never a piece of a slab, as a host may be
    /// handed it.
    #[cfg_attr(not(feature = "cuda"), expect(unused_variables, clippy::extra_unused_type_parameters))]
    pub(crate) fn room_for_output<T: 'static>(&mut self, shape: &[usize], bytes: usize) -> Result<Buffer> {
        let is_whole =
            |buffer: &Buffer| buffer.is_pooled() || buffer.allocation().size == buffer.allocation().raw.size();
        if let Some(spare) = self.spare(bytes, is_whole) {
            return Ok(spare);
        }
        #[cfg(feature = "cuda")]
        if bytes == size_of::<T>() * shape.iter().product::<usize>()
            && let Some(array) = self.device.memory().allocate_array(shape, std::any::TypeId::of::<T>(), bytes)
        {
            return array;
        }
        self.device.allocate("a tensor", bytes)
    }

    fn spare(&self, bytes: usize, suits: impl Fn(&Buffer) -> bool) -> Option<Buffer> {
        let sizes = bytes as u64..=self.device.memory().size_class(bytes);
        let is_free = |held: &&Buffer| sizes.contains(&held.allocation().size) && held.is_spare() && suits(held);
        self.held.values().find(is_free).filter(|_| !self.device.gpu().guarded).cloned()
    }

    /// The commands of each submission.
    pub(super) fn submissions(&self) -> Vec<Range<usize>> {
        let cuts = [&[0], &self.breaks[..], &[self.commands.len()]].concat();
        cuts.windows(2).map(|cut| cut[0]..cut[1]).filter(|commands| !commands.is_empty()).collect()
    }

    pub(super) fn hold(&mut self, buffer: &Buffer) {
        self.held.entry(buffer.allocation().id).or_insert_with(|| buffer.clone());
    }

    /// The first of `count` consecutive words of the report.
    pub(crate) fn slots(&mut self, count: usize) -> Slot {
        self.report_words += count;
        Slot::default().plus(self.report_words - count)
    }

    /// Names the method that an error should blame for the faults that are watched from here on.
    pub(crate) fn begin_call(&mut self, op: &'static str) {
        if !self.faults.is_one_call {
            self.faults.calls.push(op);
        }
    }

    /// For a recording that its caller never sees, whose errors are just those of the reference.
    pub(crate) fn leave_calls_unnamed(&mut self) {
        self.faults.is_one_call = true;
    }

    /// All that has been recorded. This recording starts afresh, and names its calls as it did.
    pub(crate) fn take(&mut self) -> Self {
        let mut next = self.device.record();
        next.faults.is_one_call = self.faults.is_one_call;
        std::mem::replace(self, next)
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
    pub(super) fn break_submission(&mut self) {
        self.breaks.push(self.commands.len());
        self.work = 0;
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recording").field("device", &self.device).field("dispatches", &self.commands.len()).finish()
    }
}
