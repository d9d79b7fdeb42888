//! Submitting and waiting in a browser, which answers only once the page has returned to its event loop.

use std::pin::Pin;

use futures_channel::oneshot::Receiver;
use parking_lot::Mutex;

use super::Waiting;
use crate::error::{Result, invalid};
use crate::runtime::device::{Device, Gpu};

pub(crate) fn block_on<T, F: Future<Output = Result<T>>>(_: impl FnOnce(Waiting) -> F) -> Result<T> {
    let instead = "use Device::open_async, Recording::finish_async and Tensor::download_async";
    Err(invalid!("this call blocks, which a browser forbids: {instead}"))
}

pub(in crate::runtime) fn share_work(_: usize, work: impl Fn() -> Result<()>) -> Result<()> {
    work()
}

pub(in crate::runtime) fn advise_huge_pages<T>(_: &mut [T]) {}

type LateError = Pin<Box<dyn Future<Output = Option<wgpu::Error>> + Send>>;

/// The error scopes that have been popped since the last submission, which answers for them.
#[derive(Default)]
pub(in crate::runtime) struct Scopes(Mutex<Vec<LateError>>);

impl Scopes {
    pub fn pop(&self, scope: wgpu::ErrorScopeGuard) -> Option<wgpu::Error> {
        self.0.lock().push(Box::pin(scope.pop()));
        None
    }

    fn take(&self) -> Vec<LateError> {
        std::mem::take(&mut self.0.lock())
    }
}

/// A browser does not say, except to the callback. Mappings fail all the same.
pub(in crate::runtime) fn is_lost(_: &wgpu::Device) -> bool {
    false
}

/// Work to wait for, with the errors of all that led up to it.
pub(in crate::runtime) struct Submission(Option<Vec<LateError>>);

impl Submission {
    /// It must be waited for at once. Its own scopes are still open here, so it takes their errors only then.
    pub fn new(gpu: &Gpu, encoder: wgpu::CommandEncoder) -> Self {
        gpu.queue.submit([encoder.finish()]);
        Self(None)
    }

    /// Work that a host submits itself.
    #[cfg(feature = "wgpu31")]
    pub fn by_host(gpu: &Gpu) -> Self {
        Self(Some(gpu.scopes.take()))
    }

    /// Waits for what a callback of this work sends.
    pub async fn wait<T>(self, device: &Device, sent: Receiver<T>, _: Waiting) -> Result<T> {
        for late in self.0.unwrap_or_else(|| device.with_gpu(|gpu| gpu.scopes.take())) {
            if let Some(error) = late.await {
                // Whatever was made during the failure is invalid, and has already been kept for later calls.
                device.pool().spoil();
                device.with_gpu(|gpu| gpu.pipelines.lock().clear());
                return Err(device.explain(error));
            }
        }
        sent.await.map_err(|_| invalid!("the encoder that holds the recording has not been submitted"))
    }
}

impl Device {
    pub(in crate::runtime) fn drain_queue(&self) -> Result<()> {
        Ok(())
    }
}
