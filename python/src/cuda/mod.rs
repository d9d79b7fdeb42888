//! Keeping CUDA tensors on their GPU.
//!
//! Vulkan cannot import PyTorch's allocations, so it goes the other way: every buffer of the device's pool is mapped
//! into CUDA, which copies tensors in and out on the caller's stream. `anyops/torch/_cuda.py` keeps the two in order.
#![expect(unsafe_code, reason = "it calls the Vulkan and CUDA drivers")]

mod driver;
mod methods;
mod shared_memory;

use std::sync::Arc;

use anyops::interop::wgpu31::{self, Host, wgpu};
use anyops::{Adapter, Device, Element, Tensor};

pub use methods::CudaGpu;

use driver::{Address, Context, Gpu, Handle, Result};
use shared_memory::SharedMemory;

struct Bridge {
    context: Context,
    memory: Arc<SharedMemory>,
}

#[derive(Clone, Copy)]
enum Direction {
    FromCuda,
    ToCuda,
}

impl Bridge {
    /// Opens the adapter that is the same GPU.
    fn open(ordinal: usize) -> Result<(Device, Self)> {
        let gpu = Gpu::all()?.into_iter().nth(ordinal).ok_or("CUDA has no such GPU")?;
        let adapters = Adapter::all().unwrap_or_default();
        let adapter =
            adapters.iter().map(wgpu31::adapter).find(|adapter| shared_memory::uuid(adapter) == Some(gpu.uuid));
        let adapter = adapter.ok_or("no Vulkan adapter is that GPU")?;
        let (device, queue) = pollster::block_on(adapter.request_device(&wgpu31::device_descriptor(adapter)))
            .map_err(|error| format!("its Vulkan adapter cannot be opened: {error}"))?;

        let context = gpu.primary_context()?;
        let memory = Arc::new(SharedMemory::new(&device, context)?);
        // From here on, a failure to allocate can only be reported as a lack of memory.
        let usage = wgpu::BufferUsages::STORAGE;
        memory.allocate(&wgpu::BufferDescriptor { label: None, size: 256, usage, mapped_at_creation: false })?;
        let allocator = Arc::clone(&memory);
        let host = Host::new(adapter, &device, &queue).allocator(move |descriptor| allocator.allocate(descriptor).ok());
        Ok((host.lend().map_err(|error| error.to_string())?, Self { context, memory }))
    }

    /// Queues a copy between a tensor and CUDA's array of the same shape and memory order.
    ///
    /// # Safety
    ///
    /// `stream` must be a stream of this GPU's, and that array must be at `address` until the copy has run.
    unsafe fn copy<T: Element>(
        &self,
        tensor: &Tensor<T>,
        direction: Direction,
        address: Address,
        stream: Handle,
    ) -> Result<()> {
        let (memory, shape) = (wgpu31::memory(tensor), tensor.shape());
        if shape.get(1..) != memory.capacity.get(1..) {
            return Err("a tensor with spare room along an inner axis cannot be copied in runs".into());
        }
        let live_bytes = (shape.iter().product::<usize>() * size_of::<T>()) as u64;
        for part in memory.parts.iter().filter(|part| part.bytes.start < live_bytes) {
            let (ours, theirs) = (self.memory.address(&part.buffer)? + part.offset, address + part.bytes.start);
            let (target, source) = match direction {
                Direction::FromCuda => (ours, theirs),
                Direction::ToCuda => (theirs, ours),
            };
            // SAFETY: the caller answers for its array. A mapping of ours waits for all copies before it goes.
            unsafe { self.context.copy(target, source, part.bytes.end.min(live_bytes) - part.bytes.start, stream)? };
        }
        Ok(())
    }
}
