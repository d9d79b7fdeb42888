//! An open card. The same object serves as its queue.

use std::fmt;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use wgpu::custom::*;

use super::absent;
use super::buffer::{Buffer, Mapping};
use super::encoder::{Encoder, QuerySet};
use super::errors::Errors;
use super::pipeline::{BindGroup, Layout, Pipeline, Shader};
use crate::error::Result;
use crate::gpu::Gpu;
use crate::kernel::Kernel;
use crate::memory::Memory;
use crate::nvrtc::Nvrtc;
use crate::stream::Stream;

/// What [`wgpu::Device::as_custom`] gives.
#[derive(Clone)]
pub struct Device {
    shared: Arc<Shared>,
    /// The buffer that [`Self::adopt`] is passing through wgpu.
    adopted: Option<Buffer>,
}

pub struct Shared {
    pub(super) gpu: &'static Gpu,
    pub(super) nvrtc: Arc<Nvrtc>,
    pub(super) errors: Errors,
    pub(super) mappings: Mutex<Vec<Mapping>>,
    pub(super) take_kernel: OnceLock<Kernel>,
    pub(super) write_kernel: OnceLock<Kernel>,
    sink: Memory,
    info: wgpu::AdapterInfo,
    features: wgpu::Features,
    limits: wgpu::Limits,
}

impl Device {
    pub(super) fn open(
        gpu: &'static Gpu,
        nvrtc: Arc<Nvrtc>,
        info: wgpu::AdapterInfo,
        descriptor: &wgpu::DeviceDescriptor<'_>,
    ) -> Result<Self> {
        let shared = Shared {
            gpu,
            nvrtc,
            errors: Errors::default(),
            mappings: Mutex::default(),
            take_kernel: OnceLock::new(),
            write_kernel: OnceLock::new(),
            sink: gpu.enter()?.sink()?,
            info,
            features: descriptor.required_features,
            limits: descriptor.required_limits.clone(),
        };
        Ok(Self { shared: Arc::new(shared), adopted: None })
    }

    /// A storage buffer over the start of a host's memory. The host orders its uses on different streams.
    ///
    /// # Panics
    ///
    /// If the memory is shorter than `bytes`.
    pub fn adopt(&self, memory: &Memory, bytes: usize) -> wgpu::Buffer {
        let buffer = Buffer::over(self, memory, bytes);
        let descriptor = wgpu::BufferDescriptor {
            label: None,
            size: buffer.size(),
            usage: buffer.usage(),
            mapped_at_creation: false,
        };
        // Only a device makes a `wgpu::Buffer`. One of its own also spares the buffer's drop a walk over all others.
        wgpu::Device::from_custom(Self { shared: self.shared.clone(), adopted: Some(buffer) })
            .create_buffer(&descriptor)
    }

    /// A small storage buffer whose contents mean nothing. Any stream or graph may use it at any time.
    pub fn sink(&self) -> wgpu::Buffer {
        self.adopt(&self.sink, self.sink.bytes())
    }

    /// Memory straight from the driver.
    pub fn allocate(&self, bytes: usize) -> Result<Memory> {
        self.gpu.enter()?.allocate(bytes, false)
    }

    /// Whether a stream is being captured into a graph.
    pub fn is_capturing(&self, stream: Stream) -> Result<bool> {
        stream.is_capturing(&self.gpu.enter()?)
    }

    pub fn is_lost(&self) -> bool {
        self.errors.is_lost()
    }
}

impl Deref for Device {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({:?}, {})", self.gpu, self.nvrtc)
    }
}

impl DeviceInterface for Device {
    fn features(&self) -> wgpu::Features {
        self.features
    }

    fn limits(&self) -> wgpu::Limits {
        self.limits.clone()
    }

    fn is_surface_supported(&self, _: &DispatchSurface) -> bool {
        false
    }

    fn adapter_info(&self) -> wgpu::AdapterInfo {
        self.info.clone()
    }

    fn queue(&self) -> DispatchQueue {
        DispatchQueue::custom(self.clone())
    }

    fn create_shader_module(
        &self,
        descriptor: wgpu::ShaderModuleDescriptor<'_>,
        checks: wgpu::ShaderRuntimeChecks,
    ) -> DispatchShaderModule {
        DispatchShaderModule::custom(Shader::new(self, &descriptor.source, checks))
    }

    fn create_bind_group_layout(&self, descriptor: &wgpu::BindGroupLayoutDescriptor<'_>) -> DispatchBindGroupLayout {
        DispatchBindGroupLayout::custom(Layout::new(descriptor.entries))
    }

    fn create_bind_group(&self, descriptor: &wgpu::BindGroupDescriptor<'_>) -> DispatchBindGroup {
        DispatchBindGroup::custom(self.errors.catch(BindGroup::new(descriptor)).unwrap_or_default())
    }

    fn create_pipeline_layout(&self, _: &wgpu::PipelineLayoutDescriptor<'_>) -> DispatchPipelineLayout {
        DispatchPipelineLayout::custom(Layout::default())
    }

    fn create_compute_pipeline(&self, descriptor: &wgpu::ComputePipelineDescriptor<'_>) -> DispatchComputePipeline {
        DispatchComputePipeline::custom(self.errors.catch(Pipeline::new(self, descriptor)).unwrap_or_default())
    }

    fn create_buffer(&self, descriptor: &wgpu::BufferDescriptor<'_>) -> DispatchBuffer {
        DispatchBuffer::custom(self.adopted.clone().unwrap_or_else(|| Buffer::new(self, descriptor)))
    }

    fn create_query_set(&self, descriptor: &wgpu::QuerySetDescriptor<'_>) -> DispatchQuerySet {
        DispatchQuerySet::custom(QuerySet::new(descriptor.count))
    }

    fn create_command_encoder(&self, _: &wgpu::CommandEncoderDescriptor<'_>) -> DispatchCommandEncoder {
        DispatchCommandEncoder::custom(Encoder::default())
    }

    fn set_device_lost_callback(&self, callback: BoxDeviceLostCallback) {
        *self.errors.on_loss.lock() = Some(callback);
    }

    fn on_uncaptured_error(&self, handler: Arc<dyn wgpu::UncapturedErrorHandler>) {
        *self.errors.handler.lock() = Some(handler);
    }

    fn push_error_scope(&self, filter: wgpu::ErrorFilter) -> u32 {
        self.errors.push_scope(filter);
        0
    }

    fn pop_error_scope(&self, _: u32) -> Pin<Box<dyn PopErrorScopeFuture>> {
        Box::pin(std::future::ready(self.errors.pop_scope()))
    }

    /// A wait is for the chosen stream, and for all buffers that are being mapped.
    fn poll(&self, how: wgpu::wgt::PollType<u64>) -> Result<wgpu::PollStatus, wgpu::PollError> {
        let waits = matches!(how, wgpu::wgt::PollType::Wait { .. });
        self.end_mappings(waits);
        Ok(if waits { wgpu::PollStatus::WaitSucceeded } else { wgpu::PollStatus::Poll })
    }

    fn destroy(&self) {
        self.errors.lose(wgpu::DeviceLostReason::Destroyed, String::new());
        self.end_mappings(false);
    }

    unsafe fn start_graphics_debugger_capture(&self) {}

    unsafe fn stop_graphics_debugger_capture(&self) {}

    unsafe fn create_shader_module_passthrough(
        &self,
        _: &wgpu::ShaderModuleDescriptorPassthrough<'_>,
    ) -> DispatchShaderModule {
        unimplemented!("the CUDA back end takes only WGSL")
    }

    unsafe fn create_pipeline_cache(&self, _: &wgpu::PipelineCacheDescriptor<'_>) -> DispatchPipelineCache {
        unimplemented!("the CUDA back end keeps its own cache")
    }

    absent! {
        fn create_render_pipeline(&wgpu::RenderPipelineDescriptor<'_>) -> DispatchRenderPipeline;
        fn create_mesh_pipeline(&wgpu::MeshPipelineDescriptor<'_>) -> DispatchRenderPipeline;
        fn create_ray_tracing_pipeline(&wgpu::RayTracingPipelineDescriptor<'_>) -> DispatchRayTracingPipeline;
        fn create_texture(&wgpu::TextureDescriptor<'_>) -> DispatchTexture;
        fn create_external_texture(&wgpu::ExternalTextureDescriptor<'_>, &[&wgpu::TextureView]) -> DispatchExternalTexture;
        fn create_blas(&wgpu::CreateBlasDescriptor<'_>, wgpu::BlasGeometrySizeDescriptors) -> (Option<u64>, DispatchBlas);
        fn create_tlas(&wgpu::CreateTlasDescriptor<'_>) -> DispatchTlas;
        fn create_sampler(&wgpu::SamplerDescriptor<'_>) -> DispatchSampler;
        fn create_render_bundle_encoder(&wgpu::RenderBundleEncoderDescriptor<'_>) -> DispatchRenderBundleEncoder;
        fn get_internal_counters() -> wgpu::InternalCounters;
        fn generate_allocator_report() -> Option<wgpu::AllocatorReport>;
    }
}
