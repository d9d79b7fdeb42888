//! Opening a device, and turning its failures into errors.

use std::fmt;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use parking_lot::{Mutex, ReentrantMutex, ReentrantMutexGuard};

use super::adapter::Adapter;
use super::frame::Frame;
use super::matrices::Matrices;
use super::pipelines::Pipelines;
use super::pool::Pool;
use crate::error::{Error, ErrorKind, Result, require};

/// Shaders index a buffer with 32-bit integers, some of them signed.
const LARGEST_BUFFER: u64 = 1 << 31;
const SMALLEST_BUFFER_LIMIT: usize = 1 << 16;

/// How [`Device::open`] chooses and sets up a device.
#[derive(Clone, Debug, Default)]
pub struct DeviceOptions {
    adapter: Option<Adapter>,
    plain: bool,
    max_buffer_bytes: Option<usize>,
}

impl DeviceOptions {
    /// The best adapter, with everything that it offers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Opens this adapter in place of the best one.
    pub fn adapter(self, adapter: Adapter) -> Self {
        Self { adapter: Some(adapter), ..self }
    }

    /// Keeps to what every WebGPU device has: the default limits, no optional shader feature, and wgpu's bounds and
    /// loop checks in every shader. The answers are the same.
    pub fn plain(self, plain: bool) -> Self {
        Self { plain, ..self }
    }

    /// Lowers the size of the largest buffer, to no less than 64 KiB. Larger tensors span several buffers.
    pub fn max_buffer_bytes(self, bytes: usize) -> Self {
        Self { max_buffer_bytes: Some(bytes), ..self }
    }
}

/// An open adapter, with its compiled shaders and its pool of memory.
///
/// Its methods run an op on arrays and wait for the result. To keep data on the device between ops, see
/// [`Device::record`]. Clones are cheap and share everything, and threads may use one device at once.
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    adapter: Adapter,
    plain: bool,
    matrices: Option<Matrices>,
    buffer_limit: usize,
    lost: Arc<OnceLock<String>>,
    /// Taken only by `drop`.
    gpu: Option<Gpu>,
}

/// Everything that belongs to the driver. It is reached through [`Device::with_gpu`].
pub(super) struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub pool: Mutex<Pool>,
    pub pipelines: Mutex<Pipelines>,
    pub idle_frames: Mutex<Vec<Frame>>,
}

impl Device {
    /// The process's device on the best adapter. It is opened on the first call and stays open.
    ///
    /// # Errors
    ///
    /// As for [`Device::open`].
    pub fn shared() -> Result<Device> {
        static SHARED: OnceLock<Result<Device>> = OnceLock::new();
        SHARED.get_or_init(|| Device::open(DeviceOptions::new())).clone()
    }

    /// Opens a device of its own. Most programs want [`Device::shared`].
    ///
    /// # Errors
    ///
    /// Fails with [`ErrorKind::NoAdapter`], saying what to install, if no adapter can run the ops. Nothing falls
    /// back to the CPU unasked: that is what [`cpu`](crate::cpu) is for.
    pub fn open(options: DeviceOptions) -> Result<Device> {
        let asked_limit = options.max_buffer_bytes.unwrap_or(usize::MAX);
        require!(
            asked_limit >= SMALLEST_BUFFER_LIMIT,
            "max_buffer_bytes must be at least {SMALLEST_BUFFER_LIMIT}, but is {asked_limit}"
        );
        let adapter = match options.adapter {
            Some(adapter) => adapter,
            None => Adapter::all()?.swap_remove(0),
        };
        let mut features = wgpu::Features::TIMESTAMP_QUERY;
        let mut limits = adapter.raw.limits();
        if options.plain {
            limits = limits.or_worse_values_from(&wgpu::Limits::default());
        } else {
            features |= wgpu::Features::SHADER_F16;
        }
        let matrices = Matrices::of(&adapter).filter(|_| !options.plain);
        let mut experimental_features = wgpu::ExperimentalFeatures::disabled();
        if matrices.is_some() {
            features |= Matrices::FEATURES;
            // SAFETY: this admits that wgpu may have bugs in cooperative matrices. Only this crate's kernels use them,
            // in a configuration that the adapter lists, and within their buffers.
            #[expect(unsafe_code)]
            let enabled = unsafe { wgpu::ExperimentalFeatures::enabled() };
            experimental_features = enabled;
        }
        let buffer_limit = limits.max_buffer_size.min(limits.max_storage_buffer_binding_size).min(LARGEST_BUFFER);
        let descriptor = wgpu::DeviceDescriptor {
            label: Some("anyops"),
            required_features: features & adapter.raw.features(),
            required_limits: limits,
            experimental_features,
            // The pool already spares warm calls any allocation, so large reserves would only lie idle.
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };

        let _turn = wait_for_turn(&adapter);
        let (device, queue) = pollster::block_on(adapter.raw.request_device(&descriptor))
            .map_err(|error| Error::new(ErrorKind::Device, format_args!("cannot open {adapter}: {error}")))?;
        let lost = Arc::new(OnceLock::new());
        let lost_writer = Arc::clone(&lost);
        device.set_device_lost_callback(move |_, reason| _ = lost_writer.set(reason));
        tracing::debug!(%adapter, options.plain, "opened a device");

        let pool = Mutex::new(Pool::new(&adapter));
        let gpu = Gpu { device, queue, pool, pipelines: Mutex::default(), idle_frames: Mutex::default() };
        let buffer_limit = (buffer_limit as usize).min(asked_limit) / 256 * 256;
        Ok(Device(Arc::new(Shared { adapter, plain: options.plain, matrices, buffer_limit, lost, gpu: Some(gpu) })))
    }

    /// The adapter that this device runs on.
    pub fn adapter(&self) -> &Adapter {
        &self.0.adapter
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

    pub(super) fn is_plain(&self) -> bool {
        self.0.plain
    }

    /// Runs calls that report no failure through wgpu's error scopes.
    pub(super) fn with_gpu<T>(&self, work: impl FnOnce(&Gpu) -> T) -> T {
        let _turn = wait_for_turn(&self.0.adapter);
        work(self.0.gpu.as_ref().expect("a device in use has not been dropped"))
    }

    /// Runs calls whose failures wgpu would otherwise turn into panics.
    pub(super) fn try_gpu<T>(&self, work: impl FnOnce(&Gpu) -> T) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        self.with_gpu(|gpu| {
            let scopes = [Internal, Validation, OutOfMemory].map(|filter| gpu.device.push_error_scope(filter));
            let value = work(gpu);
            // Every scope is popped, innermost first. Running out of memory comes first, as it causes the others.
            let failure = scopes.into_iter().rev().map(pop_scope).fold(None, Option::or);
            self.check_not_lost()?;
            match failure {
                None => Ok(value),
                Some(wgpu::Error::OutOfMemory { .. }) => {
                    Err(Error::new(ErrorKind::OutOfMemory, format_args!("{} is out of memory", self.adapter())))
                }
                Some(other) => Err(self.failure(other)),
            }
        })
    }

    pub(super) fn check_not_lost(&self) -> Result<()> {
        self.0.lost.get().map_or(Ok(()), |reason| Err(self.failure(format_args!("the device was lost: {reason}"))))
    }

    pub(super) fn failure(&self, cause: impl fmt::Display) -> Error {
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
        let _turn = wait_for_turn(&self.adapter);
        self.gpu = None;
    }
}

/// All GL devices share one context, and wgpu panics after waiting six seconds for it. So threads queue here.
fn wait_for_turn(adapter: &Adapter) -> Option<ReentrantMutexGuard<'static, ()>> {
    static GL_CONTEXT: ReentrantMutex<()> = ReentrantMutex::new(());
    (adapter.info.backend == wgpu::Backend::Gl).then(|| GL_CONTEXT.lock())
}

/// Native back ends know a scope's result as soon as it is popped.
fn pop_scope(scope: wgpu::ErrorScopeGuard) -> Option<wgpu::Error> {
    match pin!(scope.pop()).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(error) => error,
        Poll::Pending => None,
    }
}
