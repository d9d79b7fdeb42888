//! Submitting and waiting in a browser.

use std::sync::atomic::Ordering;

use futures_channel::oneshot::Receiver;

use crate::error::{Result, invalid};
use crate::runtime::gpu::platform::LateError;
use crate::runtime::gpu::{Gpu, Waiting, unique_id};

/// Work to wait for, with the errors of all that led up to it.
pub(crate) struct Submission(Option<Vec<LateError>>);

impl Submission {
    /// It must be waited for at once. Its own scopes are still open here, so it takes their errors only then.
    pub fn new(gpu: &Gpu, encoder: wgpu::CommandEncoder) -> Self {
        gpu.queue.submit([encoder.finish()]);
        Self(None)
    }

    /// Work that a host submits itself.
    #[cfg(wgpu_interop)]
    pub fn by_host(gpu: &Gpu) -> Self {
        Self(Some(gpu.scopes.take()))
    }

    pub fn block(&self, _: &Gpu) -> Result<()> {
        Ok(())
    }

    /// Waits for what a callback of this work sends.
    pub async fn wait<T>(self, gpu: &Gpu, sent: Receiver<T>, _: Waiting) -> Result<T> {
        for late in self.0.unwrap_or_else(|| gpu.scopes.take()) {
            if let Some(error) = late.await {
                // Whatever was made during the failure is invalid, and has already been kept for later calls.
                gpu.first_sound_id.store(unique_id(), Ordering::Relaxed);
                return Err(gpu.explain(error));
            }
        }
        sent.await.map_err(|_| invalid!("the encoder that holds the recording has not been submitted"))
    }
}

impl Gpu {
    pub fn drain_queue(&self) -> Result<()> {
        Ok(())
    }
}
