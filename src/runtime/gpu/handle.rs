//! An open device, and turning its failures into errors.

use std::fmt;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::adapter::Adapter;
use super::matrices::Matrices;
use super::platform::{self, Scopes, Worker};
use super::turns::{InTurn, Turns};
use crate::error::{Error, ErrorKind, Result};

/// A number that no other buffer, frame or layout of this process has. Later ones are larger.
pub(crate) fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Calls that reach `device` or `queue` go inside [`Gpu::attempt`], or if they cannot fail, [`Turns::take`].
pub(crate) struct Gpu {
    pub(super) opened: Arc<Opened>,
    #[cfg(feature = "cuda")]
    pub stream: anyops_cuda::Stream,
    /// Whether a host puts its own work on the same CUDA streams, and so needs no wait.
    #[cfg(feature = "cuda")]
    pub shares_streams: bool,
}

/// What the handles for different CUDA streams share.
pub(crate) struct Opened {
    pub device: InTurn<wgpu::Device>,
    pub queue: InTurn<wgpu::Queue>,
    pub adapter: Adapter,
    pub turns: Turns,
    pub plain: bool,
    pub guarded: bool,
    /// Whether each submission must show that it reached its end.
    pub wants_proof: bool,
    /// Whether parameters are bound as a storage buffer: see [`Adapter::inlines_uniforms`].
    pub stores_params: bool,
    pub has_f16: bool,
    pub matrices: Option<Matrices>,
    /// The most bytes that one buffer, and so one binding, holds.
    pub buffer_limit: usize,
    /// Roughly, the staging memory that wgpu holds for writes to the queue.
    pub unsubmitted_bytes: AtomicUsize,
    /// What has a lower id may be invalid, and must not be kept. Only a browser, which reports errors late, raises it.
    pub first_sound_id: AtomicU64,
    /// What wgpu's callback said. A host's device keeps its own callback, and this stays empty.
    pub(super) loss: Arc<OnceLock<String>>,
    pub(super) scopes: Scopes,
    /// They serve async calls. A wait does not queue behind another call's compiling.
    pub compiler: Worker,
    #[cfg(not(target_family = "wasm"))]
    pub(super) waiter: Worker,
}

impl std::ops::Deref for Gpu {
    type Target = Opened;

    fn deref(&self) -> &Opened {
        &self.opened
    }
}

impl Gpu {
    pub(super) fn new(opened: Opened) -> Self {
        Self {
            opened: Arc::new(opened),
            #[cfg(feature = "cuda")]
            stream: anyops_cuda::Stream::DEFAULT,
            #[cfg(feature = "cuda")]
            shares_streams: false,
        }
    }

    /// Runs calls in their turn on GL, and on this handle's stream on CUDA.
    pub(super) fn reach<T>(&self, work: impl FnOnce() -> T) -> T {
        #[cfg(feature = "cuda")]
        let work = || self.stream.choose_for(work);
        self.turns.take(work)
    }

    pub fn is_lost(&self) -> bool {
        #[cfg(feature = "cuda")]
        if let Some(cuda) = self.device.as_custom::<anyops_cuda::Device>() {
            return self.loss.get().is_some() || cuda.is_lost();
        }
        self.loss.get().is_some() || platform::is_lost(&self.device)
    }

    pub fn create_buffer(&self, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }

    pub fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&Default::default())
    }

    /// Runs calls whose failures wgpu would otherwise turn into panics, or hand to a host's handler.
    pub fn attempt<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        self.check_not_lost()?;
        self.reach(|| {
            let scopes = [Internal, Validation, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
            let value = work();
            // Every scope is popped, innermost first. Running out of memory comes first, as it causes the others.
            let failure = scopes.into_iter().rev().map(|scope| self.scopes.pop(scope)).fold(None, Option::or);
            self.check_not_lost()?;
            failure.map_or(Ok(value), |failure| Err(self.explain(failure)))
        })
    }

    pub fn check_not_lost(&self) -> Result<()> {
        if self.is_lost() { Err(self.failure("")) } else { Ok(()) }
    }

    pub(super) fn explain(&self, failure: wgpu::Error) -> Error {
        match failure {
            wgpu::Error::OutOfMemory { .. } => self.out_of_memory(),
            other => self.failure(other),
        }
    }

    /// What else was queued may have been dropped too, so the device counts as lost.
    pub fn cut_short(&self) -> Error {
        _ = self.loss.set("the system stopped a submission before its end".into());
        self.failure("")
    }

    pub fn out_of_memory(&self) -> Error {
        Error::new(ErrorKind::OutOfMemory, format_args!("{} is out of memory", self.adapter))
    }

    /// If the device is lost, that is the cause of whatever else went wrong.
    pub fn failure(&self, cause: impl fmt::Display) -> Error {
        let cause = match self.loss.get() {
            Some(reason) if !reason.is_empty() => format!("the device was lost: {reason}"),
            _ if self.is_lost() => "the device was lost".into(),
            _ => cause.to_string(),
        };
        Error::new(ErrorKind::Device, format_args!("{} failed: {cause}", self.adapter))
    }
}
