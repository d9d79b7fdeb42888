//! What a card offers.

use std::pin::Pin;
use std::sync::Arc;

use wgpu::custom::{AdapterInterface, DispatchDevice, DispatchQueue, DispatchSurface, RequestDeviceFuture};

use super::absent;
use super::device::Device;
use crate::error::Result;
use crate::gpu::Gpu;
use crate::nvrtc::Nvrtc;

/// The first architecture with the tensor-core instructions that the writer uses.
const COOPERATIVE_FROM: u32 = 80;

/// A card, for [`wgpu::Adapter::from_custom`].
#[derive(Clone, Debug)]
pub struct Adapter {
    pub gpu: &'static Gpu,
    /// Without one, opening a device looks in the usual places.
    pub nvrtc: Option<Arc<Nvrtc>>,
}

impl Adapter {
    fn open(&self, descriptor: &wgpu::DeviceDescriptor<'_>) -> Result<Device> {
        let nvrtc = self.nvrtc.clone().map_or_else(|| Nvrtc::find(&[]).map(Arc::new), Ok)?;
        nvrtc.target(self.gpu.architecture)?;
        Device::open(self.gpu, nvrtc, self.get_info(), descriptor)
    }
}

impl AdapterInterface for Adapter {
    fn request_device(&self, descriptor: &wgpu::DeviceDescriptor<'_>) -> Pin<Box<dyn RequestDeviceFuture>> {
        let opened = match self.open(descriptor) {
            Ok(device) => Ok((DispatchDevice::custom(device.clone()), DispatchQueue::custom(device))),
            Err(error) => Err(wgpu::RequestDeviceError::from_message(error.to_string())),
        };
        Box::pin(std::future::ready(opened))
    }

    fn is_surface_supported(&self, _: &DispatchSurface) -> bool {
        false
    }

    /// Of subgroups, there are the built-in values that cooperative matrices need.
    fn features(&self) -> wgpu::Features {
        let mut features = wgpu::Features::SHADER_F16 | wgpu::Features::TIMESTAMP_QUERY;
        if self.gpu.architecture >= COOPERATIVE_FROM {
            features |= wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX | wgpu::Features::SUBGROUP;
        }
        features
    }

    fn limits(&self) -> wgpu::Limits {
        wgpu::Limits {
            max_buffer_size: 1 << 40,
            max_storage_buffer_binding_size: 1 << 32,
            max_storage_buffers_per_shader_stage: 32,
            min_storage_buffer_offset_alignment: 16,
            // They are among a launch's 4 KiB of arguments.
            max_uniform_buffer_binding_size: 2048,
            max_bind_groups: 1,
            max_compute_workgroup_storage_size: 48 << 10,
            max_compute_invocations_per_workgroup: 1024,
            max_compute_workgroup_size_x: 1024,
            max_compute_workgroup_size_y: 1024,
            ..Default::default()
        }
    }

    fn downlevel_capabilities(&self) -> wgpu::DownlevelCapabilities {
        let flags = wgpu::DownlevelFlags::COMPUTE_SHADERS | wgpu::DownlevelFlags::INDIRECT_EXECUTION;
        wgpu::DownlevelCapabilities { flags, ..Default::default() }
    }

    fn get_info(&self) -> wgpu::AdapterInfo {
        let Gpu { name, architecture, is_integrated, cuda_version, .. } = self.gpu;
        let kind = if *is_integrated { wgpu::DeviceType::IntegratedGpu } else { wgpu::DeviceType::DiscreteGpu };
        wgpu::AdapterInfo {
            name: name.clone(),
            vendor: 0x10de,
            driver: "NVIDIA".into(),
            driver_info: format!("CUDA {}.{}, sm_{architecture}", cuda_version / 1000, cuda_version % 1000 / 10),
            subgroup_min_size: 32,
            subgroup_max_size: 32,
            // wgpu has no name for a custom back end.
            ..wgpu::AdapterInfo::new(kind, wgpu::Backend::Noop)
        }
    }

    fn cooperative_matrix_properties(&self) -> Vec<wgpu::CooperativeMatrixProperties> {
        Vec::from_iter((self.gpu.architecture >= COOPERATIVE_FROM).then_some(wgpu::CooperativeMatrixProperties {
            m_size: 16,
            n_size: 16,
            k_size: 16,
            ab_type: wgpu::CooperativeScalarType::F16,
            cr_type: wgpu::CooperativeScalarType::F32,
            saturating_accumulation: false,
        }))
    }

    absent! {
        fn get_texture_format_features(wgpu::TextureFormat) -> wgpu::TextureFormatFeatures;
        fn get_presentation_timestamp() -> wgpu::PresentationTimestamp;
        fn ray_tracing_invocation_reorder_mode() -> wgpu::wgt::RayTracingInvocationReorderMode;
    }
}
