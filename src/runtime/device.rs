//! An open device, and turning its failures into errors.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, ReentrantMutex};

use super::adapter::Adapter;
use super::matrices::Matrices;
use super::pipelines::Pipelines;
use super::platform::{self, Scopes, Submission};
use super::pool::Pool;
use crate::error::{Error, ErrorKind, Result};

/// An open adapter, with its compiled shaders and its pool of memory.
///
/// Its methods run an op on arrays and wait for the result. To keep data on the device between ops, see
/// [`Device::record`]. Clones are cheap and share everything, and threads may use one device at once.
#[derive(Clone)]
pub struct Device(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub adapter: Adapter,
    pub plain: bool,
    pub has_f16: bool,
    pub matrices: Option<Matrices>,
    pub buffer_limit: usize,
    /// What wgpu's callback said. A host's device keeps its own callback, and this stays empty.
    pub loss: Arc<OnceLock<String>>,
    pub pool: Arc<Pool>,
    /// Taken only by `drop`.
    pub gpu: Option<Gpu>,
}

/// What belongs to the driver, apart from memory. It is reached through [`Device::with_gpu`].
pub(super) struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub pipelines: Mutex<Pipelines>,
    pub scopes: Scopes,
    /// Roughly, the staging memory that wgpu holds for writes to the queue.
    pub unsubmitted_bytes: AtomicUsize,
}

impl Gpu {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        Self { device, queue, pipelines: Mutex::default(), scopes: Default::default(), unsubmitted_bytes: 0.into() }
    }

    /// `encoder` must have no callbacks of its own.
    pub fn submit(&self, encoder: wgpu::CommandEncoder) -> Submission {
        self.unsubmitted_bytes.store(0, Ordering::Relaxed);
        Submission::new(self, encoder)
    }
}

impl Device {
    /// The adapter that this device runs on.
    pub fn adapter(&self) -> &Adapter {
        &self.0.adapter
    }

    /// Whether the driver has given up on this device, as after a reset of the GPU. Every call then fails with
    /// [`ErrorKind::Device`], and its tensors are gone. Open another, or call [`Device::shared`] again.
    pub fn is_lost(&self) -> bool {
        self.0.loss.get().is_some() || platform::is_lost(&self.gpu().device)
    }

    /// The most bytes that one buffer, and so one binding, holds.
    pub(crate) fn buffer_limit(&self) -> usize {
        self.0.buffer_limit
    }

    /// The cooperative matrices that kernels may use.
    pub(crate) fn matrices(&self) -> Option<Matrices> {
        self.0.matrices
    }

    pub(crate) fn is_same(&self, other: &Device) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[cfg(feature = "wgpu31")]
    pub(crate) fn raw(&self) -> (&wgpu::Device, &wgpu::Queue) {
        (&self.gpu().device, &self.gpu().queue)
    }

    pub(super) fn is_plain(&self) -> bool {
        self.0.plain
    }

    pub(super) fn has_f16(&self) -> bool {
        self.0.has_f16
    }

    pub(super) fn pool(&self) -> &Arc<Pool> {
        &self.0.pool
    }

    fn gpu(&self) -> &Gpu {
        self.0.gpu.as_ref().expect("a device in use has not been dropped")
    }

    /// Runs calls that report no failure through wgpu's error scopes.
    pub(super) fn with_gpu<T>(&self, work: impl FnOnce(&Gpu) -> T) -> T {
        Turns::of(self.adapter()).take(|| work(self.gpu()))
    }

    /// Runs calls whose failures wgpu would otherwise turn into panics, or hand to a host's handler.
    pub(super) fn try_gpu<T>(&self, work: impl FnOnce(&Gpu) -> T) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        self.check_not_lost()?;
        self.with_gpu(|gpu| {
            let scopes = [Internal, Validation, OutOfMemory].map(|filter| gpu.device.push_error_scope(filter));
            let value = work(gpu);
            // Every scope is popped, innermost first. Running out of memory comes first, as it causes the others.
            let failure = scopes.into_iter().rev().map(|scope| gpu.scopes.pop(scope)).fold(None, Option::or);
            self.check_not_lost()?;
            failure.map_or(Ok(value), |failure| Err(self.explain(failure)))
        })
    }

    pub(super) fn check_not_lost(&self) -> Result<()> {
        if self.is_lost() { Err(self.failure("")) } else { Ok(()) }
    }

    pub(super) fn explain(&self, failure: wgpu::Error) -> Error {
        match failure {
            wgpu::Error::OutOfMemory { .. } => self.out_of_memory(),
            other => self.failure(other),
        }
    }

    pub(super) fn out_of_memory(&self) -> Error {
        Error::new(ErrorKind::OutOfMemory, format_args!("{} is out of memory", self.adapter()))
    }

    /// If the device is lost, that is the cause of whatever else went wrong.
    pub(super) fn failure(&self, cause: impl fmt::Display) -> Error {
        let cause = match self.0.loss.get() {
            Some(reason) if !reason.is_empty() => format!("the device was lost: {reason}"),
            _ if self.is_lost() => "the device was lost".into(),
            _ => cause.to_string(),
        };
        Error::new(ErrorKind::Device, format_args!("{} failed: {cause}", self.adapter()))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({})", self.adapter())
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        Turns::of(&self.adapter).take(|| self.gpu = None);
    }
}

/// All GL devices share one context, and wgpu panics after waiting six seconds for it. So threads queue here, for
/// each call that may reach the driver. Dropping a wgpu object is such a call.
#[derive(Clone, Copy)]
pub(super) struct Turns {
    is_gl: bool,
}

impl Turns {
    pub fn of(adapter: &Adapter) -> Self {
        Self { is_gl: adapter.info.backend == wgpu::Backend::Gl }
    }

    pub fn take<T>(self, work: impl FnOnce() -> T) -> T {
        static GL_CONTEXT: ReentrantMutex<()> = ReentrantMutex::new(());
        let _turn = self.is_gl.then(|| GL_CONTEXT.lock());
        work()
    }
}
