//! All that differs between wgpu 31 and 30: submitting, polling, and asking whether a device is lost.

pub(crate) use current::{Place, is_lost, poll, submit};

/// wgpu-core returns the failures that `wgpu::Device::poll` panics on.
#[cfg(not(wgpu30))]
mod current {
    use wgpu::wgt::PollType;

    /// Of a submission in the queue.
    pub type Place = u64;

    pub fn submit(queue: &wgpu::Queue, commands: wgpu::CommandBuffer, is_cuda: bool) -> Option<Place> {
        let Some((core_queue, core_commands)) = queue.as_core().zip(commands.as_core()) else {
            queue.submit([commands]);
            return is_cuda.then_some(0);
        };
        core_queue.submit(&[core_commands])
    }

    /// Returns the cause of a failure.
    pub fn poll(device: &wgpu::Device, how: PollType<Place>) -> Option<String> {
        let Some(core) = device.as_core() else {
            let how = if matches!(how, PollType::Poll) { PollType::Poll } else { PollType::wait_indefinitely() };
            return device.poll(how).err().map(|error| error.to_string());
        };
        core.poll(how).err().map(|error| error.to_string())
    }

    /// Unlike the callback, this needs no poll, and leaves a host's own callback in place.
    pub fn is_lost(device: &wgpu::Device) -> bool {
        device.as_core().is_some_and(|device| !device.is_valid())
    }
}

/// Here wgpu-core is out of reach.
#[cfg(wgpu30)]
mod current {
    use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

    pub type Place = wgpu::SubmissionIndex;

    pub fn submit(queue: &wgpu::Queue, commands: wgpu::CommandBuffer, _is_cuda: bool) -> Option<Place> {
        Some(queue.submit([commands]))
    }

    pub fn poll(device: &wgpu::Device, how: wgpu::PollType) -> Option<String> {
        match catch_unwind(AssertUnwindSafe(|| device.poll(how))) {
            Ok(polled) => polled.err().map(|error| error.to_string()),
            Err(_) if is_lost(device) => Some("the device was lost".into()),
            // Polling also runs the host's callbacks.
            Err(panic) => resume_unwind(panic),
        }
    }

    /// A lost device reports no errors, not even that of a buffer without a usage.
    pub fn is_lost(device: &wgpu::Device) -> bool {
        let (usage, scope) = (wgpu::BufferUsages::empty(), device.push_error_scope(wgpu::ErrorFilter::Validation));
        drop(device.create_buffer(&wgpu::BufferDescriptor { label: None, size: 0, usage, mapped_at_creation: false }));
        pollster::block_on(scope.pop()).is_none()
    }
}
