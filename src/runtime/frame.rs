//! The small buffers that one running recording needs for itself.

use std::num::NonZeroU64;

use super::device::Gpu;
use super::dispatch::Command;
use super::kernel::PARAMS_BYTES;
use super::pool::{create_buffer, unique_id};

pub(super) struct Frame {
    id: u64,
    params: wgpu::Buffer,
    /// What `params` holds. A repeated call has the same parameters, and skips their upload.
    uploaded_params: Vec<u8>,
    /// All zeros while the frame is idle.
    pub report: wgpu::Buffer,
    pub read_back: wgpu::Buffer,
}

impl Frame {
    /// An idle frame, or a new one, that holds `params` and has room for the report.
    pub fn take(gpu: &Gpu, params: &[u8], report_bytes: u64) -> Self {
        let fits = |frame: &Frame| frame.params.size() >= params.len() as u64 && frame.report.size() >= report_bytes;
        let idle = gpu.idle_frames.lock().pop().filter(fits);
        let mut frame = idle.unwrap_or_else(|| Self::new(&gpu.device, params.len() as u64, report_bytes));
        if frame.uploaded_params != params {
            gpu.queue.write_buffer(&frame.params, 0, params);
            params.clone_into(&mut frame.uploaded_params);
        }
        frame
    }

    fn new(device: &wgpu::Device, params_bytes: u64, report_bytes: u64) -> Self {
        use wgpu::BufferUsages as Usage;
        let params_bytes = params_bytes.next_power_of_two().max(128 * PARAMS_BYTES as u64);
        let report_bytes = report_bytes.next_power_of_two().max(1024);
        Self {
            id: unique_id(),
            params: create_buffer(device, params_bytes, Usage::UNIFORM | Usage::COPY_DST),
            uploaded_params: vec![],
            report: create_buffer(device, report_bytes, Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST),
            read_back: create_buffer(device, report_bytes, Usage::MAP_READ | Usage::COPY_DST),
        }
    }

    pub fn bind_group(&self, gpu: &Gpu, command: &Command) -> wgpu::BindGroup {
        let ids = [self.id, command.pipeline.id].into_iter().chain(command.buffers.iter().map(|buffer| buffer.id));
        gpu.pool.lock().bind_group(ids.collect(), || {
            let params =
                wgpu::BufferBinding { buffer: &self.params, offset: 0, size: NonZeroU64::new(PARAMS_BYTES as u64) };
            let own = command.buffers.iter().map(|buffer| buffer.raw.as_entire_binding());
            let resources =
                [wgpu::BindingResource::Buffer(params), self.report.as_entire_binding()].into_iter().chain(own);
            let entries: Vec<_> =
                (0..).zip(resources).map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
            let layout = &command.pipeline.layout;
            gpu.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
        })
    }
}
