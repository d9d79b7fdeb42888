//! A browser, which answers only once the page has returned to its event loop.

use std::pin::Pin;

use parking_lot::Mutex;

use super::Waiting;
use crate::error::{Result, invalid};

pub(crate) fn block_on<T, F: Future<Output = Result<T>>>(_: impl FnOnce(Waiting) -> F) -> Result<T> {
    let instead = "use Device::open_async, Recording::finish_async and Tensor::download_async";
    Err(invalid!("this call blocks, which a browser forbids: {instead}"))
}

pub(crate) fn share_work(_: usize, work: impl Fn() -> Result<()>) -> Result<()> {
    work()
}

/// The browser compiles in the background by itself.
#[derive(Default)]
pub(crate) struct Worker;

impl Worker {
    pub async fn run<T>(&self, job: impl FnOnce() -> Result<T>) -> Result<T> {
        job()
    }
}

pub(crate) fn advise_huge_pages<T>(_: &mut [T]) {}

pub(crate) type LateError = Pin<Box<dyn Future<Output = Option<wgpu::Error>> + Send>>;

/// The error scopes that have been popped since the last submission, which answers for them.
#[derive(Default)]
pub(crate) struct Scopes(Mutex<Vec<LateError>>);

impl Scopes {
    pub fn pop(&self, scope: wgpu::ErrorScopeGuard) -> Option<wgpu::Error> {
        self.0.lock().push(Box::pin(scope.pop()));
        None
    }

    pub fn take(&self) -> Vec<LateError> {
        std::mem::take(&mut self.0.lock())
    }
}

/// A browser does not say, except to the callback. Mappings fail all the same.
pub(crate) fn is_lost(_: &wgpu::Device) -> bool {
    false
}
