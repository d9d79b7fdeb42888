//! The host's uncaptured-error handler and device-lost callback stay its own. Failures of this crate's calls come
//! back as [`Error`](crate::Error)s.

use std::fmt;
use std::ops::Range;

pub use wgpu;

pub use super::order::MemoryOrder;
use crate::error::Result;
pub use crate::runtime::Encoded;
use crate::runtime::{Allocator, Gpu};
use crate::{Adapter, Device, DeviceOptions, Element, Recording, Tensor};

/// The wgpu adapter behind one of this crate's.
pub fn adapter(adapter: &Adapter) -> &wgpu::Adapter {
    &adapter.raw
}

/// The wgpu device and queue behind one of this crate's devices.
pub fn device_and_queue(device: &Device) -> (&wgpu::Device, &wgpu::Queue) {
    (&device.gpu().device, &device.gpu().queue)
}

/// What [`Device::open`] asks of an adapter. A host that asks for at least this gets the ops at their full speed.
///
/// Where the adapter has cooperative matrices, it opts in to wgpu's experimental features.
pub fn device_descriptor(adapter: &wgpu::Adapter) -> wgpu::DeviceDescriptor<'static> {
    Adapter::new(adapter.clone()).descriptor(false)
}

/// A host's device, about to be [lent](Self::lend).
pub struct Host {
    adapter: wgpu::Adapter,
    device: wgpu::Device,
    queue: wgpu::Queue,
    options: DeviceOptions,
    allocator: Option<Box<Allocator>>,
}

impl Host {
    /// `device` and `queue` must have come from `adapter`.
    pub fn new(adapter: &wgpu::Adapter, device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        let (adapter, device, queue) = (adapter.clone(), device.clone(), queue.clone());
        Self { adapter, device, queue, options: DeviceOptions::new(), allocator: None }
    }

    /// Uses less than the device offers. An adapter in the options is ignored.
    pub fn options(self, options: DeviceOptions) -> Self {
        Self { options, ..self }
    }

    /// Gets every buffer for tensors and scratch space from `allocate`, which returns `None` when out of memory.
    ///
    /// Each must be a new buffer of the host's device, with at least the size and usage asked for. They are pooled,
    /// so a warm call asks for none. After a `None` the pool drops its idle buffers and asks once more.
    pub fn allocator(
        self,
        allocate: impl Fn(&wgpu::BufferDescriptor<'_>) -> Option<wgpu::Buffer> + Send + Sync + 'static,
    ) -> Self {
        Self { allocator: Some(Box::new(allocate)), ..self }
    }

    /// A [`Device`] that runs the ops on the host's, within the features and limits that it was opened with.
    ///
    /// # Errors
    ///
    /// Fails, naming the limit, if one of its compute limits is below WebGPU's default, as those of
    /// `Limits::downlevel_defaults` are. Buffers may be as small as 64 KiB.
    pub fn lend(self) -> Result<Device> {
        let gpu = Gpu::around(Adapter::new(self.adapter), self.device, self.queue, &self.options)?;
        Ok(Device::new(gpu, self.allocator))
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("device", &self.device).field("options", &self.options).finish_non_exhaustive()
    }
}

/// A tensor over the start of a slice of the host's buffer. Nothing is copied, and ops never write there.
///
/// Ops read what the buffer holds when they run, so earlier commands in the same encoder may fill it. Sites and
/// their maps are the exception: wrap the coordinates anew when they change.
///
/// Convolutions and attention load four elements at a time, so they first copy a slice that ends within such a four.
///
/// # Errors
///
/// Fails if the buffer's usage lacks `STORAGE` or `COPY_SRC` (an error quotes the row at fault), if the slice does
/// not start at a multiple of the device's `min_storage_buffer_offset_alignment`, or if it is shorter than the
/// tensor's bytes rounded up to a multiple of 4. A channels-last image must fit one binding.
pub fn wrap<T: Element>(
    device: &Device,
    slice: wgpu::BufferSlice<'_>,
    shape: &[usize],
    order: MemoryOrder,
) -> Result<Tensor<T>> {
    Tensor::over(device, slice, shape, order == MemoryOrder::ChannelsLast)
}

/// A tensor from the device's pool, for the host to fill through its [`memory`].
///
/// It holds whatever its buffers last held. Earlier work and writes on the queue may still use them, so a writer
/// from outside the queue must first submit, if only nothing, and wait for that.
///
/// # Errors
///
/// Fails if the device is out of memory, and with [`ErrorKind::TooLarge`](crate::ErrorKind::TooLarge) if one
/// channels-last image does not fit a buffer.
pub fn uninitialized<T: Element>(device: &Device, shape: &[usize], order: MemoryOrder) -> Result<Tensor<T>> {
    Tensor::uninitialized(device, shape, order == MemoryOrder::ChannelsLast)
}

/// Where a tensor's elements are, from [`memory`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TensorMemory {
    /// The shape of the array that the memory holds. Where a length depends on the data this is its upper bound, and
    /// the elements past [`Tensor::shape`] along that axis mean nothing.
    pub capacity: Vec<usize>,
    /// The order of that array's elements.
    pub order: MemoryOrder,
    /// Consecutive runs of that array's bytes. There is at least one, even if it is empty.
    pub parts: Vec<TensorPart>,
}

/// A run of a tensor's bytes in one buffer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TensorPart {
    /// The buffer, which may be longer than the run. The pool's have the usages `STORAGE`, `INDIRECT`, `COPY_SRC`
    /// and `COPY_DST`.
    pub buffer: wgpu::Buffer,
    /// Where the run starts in the buffer. It is 0 unless the tensor came from [`wrap`].
    pub offset: u64,
    /// Which of the tensor's bytes these are.
    pub bytes: Range<u64>,
}

/// The buffers of a tensor, which may still be waiting for its recording to run.
///
/// Keep the tensor until the commands that use them have been submitted. Once it is dropped, the pool lends them again.
pub fn memory<T: Element>(tensor: &Tensor<T>) -> TensorMemory {
    let (capacity, parts) = tensor.memory();
    let in_bytes = |elements: usize| elements as u64 * size_of::<T>() as u64;
    let parts = parts.iter().map(|part| TensorPart {
        buffer: part.buffer.allocation().raw.clone(),
        offset: part.buffer.allocation().offset,
        bytes: in_bytes(part.range.start)..in_bytes(part.range.end),
    });
    TensorMemory { capacity: capacity.to_vec(), order: MemoryOrder::of(tensor), parts: parts.collect() }
}

/// Adds a recording's work to the host's encoder, which must be of the same device. The host submits it.
///
/// The encoder keeps the recording's buffers out of the pool until the work has ended, or it is dropped. Other
/// recordings accept the outputs only after that. [`Recording::finish`] cuts very long work into several submissions,
/// to stay clear of the system's watchdog; here it is all in the host's one.
///
/// # Errors
///
/// Fails if the device does, or a wrapped buffer cannot be bound. The encoder is then unchanged.
pub fn encode(recording: Recording, encoder: &mut wgpu::CommandEncoder) -> Result<Encoded> {
    recording.encode(encoder)
}
