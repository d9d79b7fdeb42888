//! Buffers that both Vulkan and CUDA can reach.

use std::collections::HashMap;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::Arc;

use anyops::interop::wgpu31::wgpu;
use ash::vk;
use parking_lot::Mutex;
use wgpu::hal::api::Vulkan;

use super::driver::{Address, Context, Mapping, Result};

const OPAQUE_FD: vk::ExternalMemoryHandleTypeFlags = vk::ExternalMemoryHandleTypeFlags::OPAQUE_FD;

/// Bytes left free for rounding and for the drivers' own needs.
const DRIVERS_RESERVE: u64 = 32 << 20;

pub struct SharedMemory {
    device: wgpu::Device,
    vulkan: Arc<ash::Device>,
    exporter: ash::khr::external_memory_fd::Device,
    memory_types: Vec<vk::MemoryType>,
    context: Context,
    mappings: Arc<Mutex<HashMap<vk::Buffer, Mapping>>>,
}

/// A buffer and its memory, either of which may be null.
struct Allocation {
    vulkan: Arc<ash::Device>,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: either wgpu never had the buffer, or it has just let go of it, which it does before its device.
        unsafe {
            self.vulkan.destroy_buffer(self.buffer, None);
            self.vulkan.free_memory(self.memory, None);
        }
    }
}

/// The number by which CUDA knows the same GPU, if the adapter is Vulkan's.
pub fn uuid(adapter: &wgpu::Adapter) -> Option<[u8; 16]> {
    let mut ids = vk::PhysicalDeviceIDProperties::default();
    // SAFETY: nothing is destroyed, and the query, which Vulkan has had since 1.1, writes only to `ids`.
    unsafe {
        let adapter = adapter.as_hal::<Vulkan>()?;
        let instance = adapter.shared_instance();
        if instance.instance_api_version() < vk::API_VERSION_1_1 {
            return None;
        }
        let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut ids);
        instance.raw_instance().get_physical_device_properties2(adapter.raw_physical_device(), &mut properties);
    }
    Some(ids.device_uuid)
}

impl SharedMemory {
    pub fn new(device: &wgpu::Device, context: Context) -> Result<Self> {
        // SAFETY: nothing is destroyed, and the handles are used only while `device` is held.
        let hal = unsafe { device.as_hal::<Vulkan>() }.ok_or("the adapter is not Vulkan's")?;
        if !hal.enabled_device_extensions().contains(&ash::khr::external_memory_fd::NAME) {
            return Err("its Vulkan driver cannot export memory".into());
        }
        let instance = hal.shared_instance().raw_instance();
        // SAFETY: the physical device is this instance's.
        let memory = unsafe { instance.get_physical_device_memory_properties(hal.raw_physical_device()) };
        Ok(Self {
            device: device.clone(),
            vulkan: Arc::new(hal.raw_device().clone()),
            exporter: ash::khr::external_memory_fd::Device::new(instance, hal.raw_device()),
            memory_types: memory.memory_types_as_slice().to_vec(),
            context,
            mappings: Arc::default(),
        })
    }

    pub fn allocate(&self, descriptor: &wgpu::BufferDescriptor<'_>) -> Result<wgpu::Buffer> {
        // Once a request has failed on a full GPU, later ones fail too, however much has been freed. So none is made.
        if self.context.free_bytes()? < descriptor.size + DRIVERS_RESERVE {
            return Err("its memory is full".into());
        }
        let (allocation, fd, bytes) =
            self.export(descriptor.size).map_err(|error| format!("Vulkan failed: {error}"))?;
        let (raw, mappings) = (allocation.buffer, Arc::clone(&self.mappings));
        let mapping = self.context.import(fd, bytes)?;
        mappings.lock().insert(raw, mapping);
        let release = Box::new(move || {
            let mapping = mappings.lock().remove(&raw);
            drop((mapping, allocation));
        });
        // SAFETY: the buffer is of this device, with the size and every usage that the pool asks for, and lives until
        // `release`. Ops and copies write what they later read.
        unsafe {
            let buffer = wgpu::hal::vulkan::Buffer::from_raw_externally_owned(raw, release);
            Ok(self.device.create_buffer_from_hal::<Vulkan>(buffer, descriptor))
        }
    }

    /// A new buffer, a file that stands for its memory, and the size of that memory.
    fn export(&self, size: u64) -> ash::prelude::VkResult<(Allocation, OwnedFd, u64)> {
        use vk::BufferUsageFlags as Usage;
        let usage = Usage::STORAGE_BUFFER | Usage::INDIRECT_BUFFER | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(OPAQUE_FD);
        let buffer_info = vk::BufferCreateInfo::default().size(size).usage(usage).push_next(&mut external);
        let mut exported = vk::ExportMemoryAllocateInfo::default().handle_types(OPAQUE_FD);
        // SAFETY: each handle is made here, on this device, and the new file is nobody else's.
        unsafe {
            let buffer = self.vulkan.create_buffer(&buffer_info, None)?;
            let mut allocation = Allocation { vulkan: Arc::clone(&self.vulkan), buffer, memory: Default::default() };
            let needs = self.vulkan.get_buffer_memory_requirements(buffer);
            let suits = |&(index, kind): &(u32, &vk::MemoryType)| {
                needs.memory_type_bits & 1 << index != 0
                    && kind.property_flags.contains(vk::MemoryPropertyFlags::DEVICE_LOCAL)
            };
            let (index, _) = (0..).zip(&self.memory_types).find(suits).ok_or(vk::Result::ERROR_FEATURE_NOT_PRESENT)?;
            let memory_info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
            allocation.memory = self.vulkan.allocate_memory(&memory_info.push_next(&mut exported), None)?;
            self.vulkan.bind_buffer_memory(buffer, allocation.memory, 0)?;
            let fd_info = vk::MemoryGetFdInfoKHR::default().memory(allocation.memory).handle_type(OPAQUE_FD);
            let fd = OwnedFd::from_raw_fd(self.exporter.get_memory_fd(&fd_info)?);
            Ok((allocation, fd, needs.size))
        }
    }

    /// Where CUDA finds a buffer that [`allocate`](Self::allocate) made.
    pub fn address(&self, buffer: &wgpu::Buffer) -> Result<Address> {
        // SAFETY: the handle is only compared.
        let raw = unsafe { buffer.as_hal::<Vulkan>().map(|buffer| buffer.raw_handle()) };
        let address = raw.and_then(|raw| Some(self.mappings.lock().get(&raw)?.address));
        address.ok_or_else(|| "the tensor is not in this GPU's memory".into())
    }
}
