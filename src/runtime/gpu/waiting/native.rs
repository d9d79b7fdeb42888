//! Submitting and waiting in a program that may block.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_channel::oneshot::Receiver;
use wgpu::wgt::PollType;

use crate::error::{Result, invalid};
use crate::runtime::gpu::versions::{self, Place};
use crate::runtime::gpu::{Gpu, Waiting};

/// A sleeping thread wakes hundreds of microseconds late, so short waits poll.
const POLL_FOR: Duration = Duration::from_millis(5);

/// How long another thread may take to deliver the news of work that has ended.
const DELIVERY_TIME: Duration = Duration::from_secs(2);

/// Work to wait for, by its place in the queue if that is known.
pub(crate) struct Submission(Option<Place>);

impl Submission {
    pub fn new(gpu: &Gpu, encoder: wgpu::CommandEncoder) -> Self {
        Self(versions::submit(&gpu.queue, encoder.finish(), gpu.adapter.is_cuda()))
    }

    /// Work that a host submits itself.
    #[cfg(wgpu_interop)]
    pub fn by_host(_: &Gpu) -> Self {
        Self(None)
    }

    /// Waits for what a callback of this work sends.
    pub async fn wait<T: Send + 'static>(self, gpu: &Arc<Gpu>, mut sent: Receiver<T>, waiting: Waiting) -> Result<T> {
        if let Ok(Some(value)) = sent.try_recv() {
            return Ok(value);
        }
        if waiting == Waiting::InBackground {
            let own = gpu.clone();
            return gpu.waiter.run(move || self.sleep_until(&own, sent)).await;
        }
        let start = Instant::now();
        // A software adapter needs the core that polling would take.
        while !gpu.adapter.is_software() && (start.elapsed() < POLL_FOR || self.is_on_stream(gpu)) {
            gpu.poll(PollType::Poll)?;
            match sent.try_recv() {
                Ok(Some(value)) => return Ok(value),
                Ok(None) if start.elapsed() < POLL_FOR => {}
                Ok(None) => std::thread::yield_now(),
                Err(_) => break,
            }
        }
        self.sleep_until(gpu, sent)
    }

    /// CUDA's work is only polled, as CUDA's own waits do. Blocking would also wait for other streams' mappings.
    fn is_on_stream(&self, gpu: &Gpu) -> bool {
        self.0.is_some() && gpu.adapter.is_cuda()
    }

    pub fn block(&self, gpu: &Gpu) -> Result<()> {
        gpu.poll(PollType::Wait { submission_index: self.0.to_owned(), timeout: None })
    }

    fn sleep_until<T>(self, gpu: &Gpu, mut sent: Receiver<T>) -> Result<T> {
        if !self.is_on_stream(gpu) {
            self.block(gpu)?;
        }
        // The work has ended, but whichever thread saw that first runs the callback.
        let start = Instant::now();
        while self.0.is_some() || start.elapsed() < DELIVERY_TIME {
            match sent.try_recv() {
                Ok(Some(value)) => return Ok(value),
                Ok(None) => std::thread::sleep(Duration::from_micros(20)),
                Err(_) => break,
            }
            gpu.poll(PollType::Poll)?;
        }
        Err(invalid!("the encoder that holds the recording has not been submitted"))
    }
}

impl Gpu {
    /// Waits for all submitted work, which frees the memory that only it held.
    pub fn drain_queue(&self) -> Result<()> {
        self.poll(PollType::wait_indefinitely())
    }

    pub fn poll(&self, how: PollType<Place>) -> Result<()> {
        let failure = self.reach(|| versions::poll(&self.device, how));
        self.check_not_lost()?;
        failure.map_or(Ok(()), |cause| Err(self.failure(cause)))
    }
}
