//! Where a device's failures go: to the thread's error scopes, to the handler, or to the callback for a lost device.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use wgpu::custom::BoxDeviceLostCallback;
use wgpu::{DeviceLostReason, ErrorFilter, UncapturedErrorHandler};

use crate::error::{Error, Result};

#[derive(Default)]
pub(super) struct Errors {
    pub handler: Mutex<Option<Arc<dyn UncapturedErrorHandler>>>,
    pub on_loss: Mutex<Option<BoxDeviceLostCallback>>,
    is_lost: AtomicBool,
}

struct Scope {
    device: *const Errors,
    filter: ErrorFilter,
    caught: Option<wgpu::Error>,
}

thread_local! {
    static SCOPES: RefCell<Vec<Scope>> = const { RefCell::new(vec![]) };
}

impl Errors {
    pub fn push_scope(&self, filter: ErrorFilter) {
        SCOPES.with_borrow_mut(|scopes| scopes.push(Scope { device: self, filter, caught: None }));
    }

    pub fn pop_scope(&self) -> Option<wgpu::Error> {
        SCOPES.with_borrow_mut(|scopes| {
            let innermost = scopes.iter().rposition(|scope| std::ptr::eq(scope.device, self))?;
            scopes.remove(innermost).caught
        })
    }

    pub fn is_lost(&self) -> bool {
        self.is_lost.load(Ordering::Acquire)
    }

    pub fn lose(&self, reason: DeviceLostReason, message: String) {
        self.is_lost.store(true, Ordering::Release);
        let callback = self.on_loss.lock().take();
        if let Some(callback) = callback {
            callback(reason, message);
        }
    }

    /// Reports the error, if there is one. A lost device reports nothing more.
    pub fn catch<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.report(error)).ok()
    }

    fn report(&self, error: Error) {
        let (filter, error) = match error {
            _ if self.is_lost() => return,
            Error::Fatal(message) => return self.lose(DeviceLostReason::Unknown, message),
            Error::OutOfMemory => (ErrorFilter::OutOfMemory, wgpu::Error::OutOfMemory { source: error.into() }),
            Error::Other(_) => (
                ErrorFilter::Validation,
                wgpu::Error::Validation { description: error.to_string(), source: error.into() },
            ),
        };
        let uncaptured = SCOPES.with_borrow_mut(|scopes| {
            match scopes.iter_mut().rfind(|scope| std::ptr::eq(scope.device, self) && scope.filter == filter) {
                Some(scope) => _ = scope.caught.get_or_insert(error),
                None => return Some(error),
            }
            None
        });
        let Some(error) = uncaptured else { return };
        let handler = self.handler.lock().clone();
        match handler {
            Some(handler) => handler(error),
            None => panic!("wgpu error: {error}"),
        }
    }
}
