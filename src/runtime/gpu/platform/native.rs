//! A program that may block, and has threads.

use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use super::Waiting;
use crate::error::Result;
pub(crate) use crate::runtime::gpu::versions::is_lost;

/// More threads than this copy no faster.
const MAX_THREADS: usize = 16;

/// The blocking form of an async operation.
pub(crate) fn block_on<T, F: Future<Output = Result<T>>>(operation: impl FnOnce(Waiting) -> F) -> Result<T> {
    pollster::block_on(operation(Waiting::ThisThread))
}

/// Runs `work` on up to `jobs` threads at once, this one among them. Each must go on until no job is left.
pub(crate) fn share_work(jobs: usize, work: impl Fn() -> Result<()> + Sync) -> Result<()> {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    if jobs <= 1 {
        return (0..jobs).try_for_each(|_| work());
    }
    std::thread::scope(|scope| {
        // If the system has no more threads to give, the others do the work.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, &work).ok();
        let helpers: Vec<_> = (1..jobs.min(*CORES).min(MAX_THREADS)).map_while(spawn).collect();
        let own = work();
        let results = helpers.into_iter().map(|helper| helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
        results.fold(own, Result::and)
    })
}

/// Asks for large pages for memory that has yet to be touched. Faulting in small ones is slower than filling them.
#[cfg(target_os = "linux")]
pub(crate) fn advise_huge_pages<T>(memory: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let bytes = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if bytes > 0 {
        // SAFETY: the range is within `memory`, and the advice changes neither its contents nor its access rights.
        #[expect(unsafe_code)]
        unsafe {
            libc::madvise(memory.as_mut_ptr().byte_add(skipped).cast(), bytes, libc::MADV_HUGEPAGE);
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn advise_huge_pages<T>(_: &mut [T]) {}

/// Errors are known at once here, so there are no late ones.
#[derive(Default)]
pub(crate) struct Scopes;

impl Scopes {
    pub fn pop(&self, scope: wgpu::ErrorScopeGuard) -> Option<wgpu::Error> {
        match pin!(scope.pop()).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(error) => error,
            Poll::Pending => None,
        }
    }
}
