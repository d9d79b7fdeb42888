//! Submitting and waiting through wgpu-core, which returns the failures that `wgpu::Device::poll` panics on.

use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_channel::oneshot::{self, Receiver};
use wgpu::wgt::PollType;

use super::Waiting;
use crate::error::{Result, invalid};
use crate::runtime::device::{Device, Gpu};

/// A sleeping thread wakes hundreds of microseconds late, so short waits poll.
const POLL_FOR: Duration = Duration::from_millis(5);

/// How long another thread may take to deliver the news of work that has ended.
const DELIVERY_TIME: Duration = Duration::from_secs(2);

/// More threads than this copy no faster.
const MAX_THREADS: usize = 16;

/// The blocking form of an async operation.
pub(crate) fn block_on<T, F: Future<Output = Result<T>>>(operation: impl FnOnce(Waiting) -> F) -> Result<T> {
    pollster::block_on(operation(Waiting::ThisThread))
}

/// Runs `work` on up to `jobs` threads at once, this one among them. Each must go on until no job is left.
pub(in crate::runtime) fn share_work(jobs: usize, work: impl Fn() -> Result<()> + Sync) -> Result<()> {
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
pub(in crate::runtime) fn advise_huge_pages<T>(memory: &mut [T]) {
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
pub(in crate::runtime) fn advise_huge_pages<T>(_: &mut [T]) {}

/// Errors are known at once here, so there are no late ones.
#[derive(Default)]
pub(in crate::runtime) struct Scopes;

impl Scopes {
    pub fn pop(&self, scope: wgpu::ErrorScopeGuard) -> Option<wgpu::Error> {
        match pin!(scope.pop()).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(error) => error,
            Poll::Pending => None,
        }
    }
}

/// Unlike the callback, this needs no poll, and leaves a host's own callback in place.
pub(in crate::runtime) fn is_lost(device: &wgpu::Device) -> bool {
    device.as_core().is_some_and(|device| !device.is_valid())
}

/// Work to wait for, by its place in the queue if that is known.
pub(in crate::runtime) struct Submission(Option<u64>);

impl Submission {
    pub fn new(gpu: &Gpu, encoder: wgpu::CommandEncoder) -> Self {
        let commands = encoder.finish();
        let Some((queue, core_commands)) = gpu.queue.as_core().zip(commands.as_core()) else {
            gpu.queue.submit([commands]);
            return Self(None);
        };
        Self(queue.submit(&[core_commands]))
    }

    /// Work that a host submits itself.
    #[cfg(feature = "wgpu31")]
    pub fn by_host(_: &Gpu) -> Self {
        Self(None)
    }

    /// Waits for what a callback of this work sends.
    pub async fn wait<T: Send + 'static>(self, device: &Device, mut sent: Receiver<T>, waiting: Waiting) -> Result<T> {
        if let Ok(Some(value)) = sent.try_recv() {
            return Ok(value);
        }
        if waiting == Waiting::InBackground {
            let (sender, waited) = oneshot::channel();
            let waiter = device.clone();
            std::thread::Builder::new()
                .spawn(move || _ = sender.send(self.sleep_until(&waiter, sent)))
                .map_err(|error| device.failure(error))?;
            return waited.await.map_err(|error| device.failure(error))?;
        }
        let start = Instant::now();
        // A software adapter needs the core that polling would take.
        while !device.adapter().is_software() && start.elapsed() < POLL_FOR {
            device.poll(PollType::Poll)?;
            if let Ok(Some(value)) = sent.try_recv() {
                return Ok(value);
            }
        }
        self.sleep_until(device, sent)
    }

    fn sleep_until<T>(self, device: &Device, mut sent: Receiver<T>) -> Result<T> {
        device.poll(PollType::Wait { submission_index: self.0, timeout: None })?;
        // The work has ended, but whichever thread saw that first runs the callback.
        let start = Instant::now();
        while self.0.is_some() || start.elapsed() < DELIVERY_TIME {
            match sent.try_recv() {
                Ok(Some(value)) => return Ok(value),
                Ok(None) => std::thread::sleep(Duration::from_micros(20)),
                Err(_) => break,
            }
            device.poll(PollType::Poll)?;
        }
        Err(invalid!("the encoder that holds the recording has not been submitted"))
    }
}

impl Device {
    /// Waits for all submitted work, which frees the memory that only it held.
    pub(in crate::runtime) fn drain_queue(&self) -> Result<()> {
        self.poll(PollType::wait_indefinitely())
    }

    pub(in crate::runtime) fn poll(&self, how: PollType<u64>) -> Result<()> {
        let failure = self.with_gpu(|gpu| match gpu.device.as_core() {
            Some(device) => device.poll(how).err().map(|error| self.failure(error)),
            None => gpu.device.poll(wgpu::PollType::wait_indefinitely()).err().map(|error| self.failure(error)),
        });
        self.check_not_lost()?;
        failure.map_or(Ok(()), Err)
    }
}
