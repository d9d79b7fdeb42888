//! Submitting and waiting through wgpu-core, which returns the failures that `wgpu::Device::poll` panics on.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_channel::oneshot::Receiver;
use wgpu::wgt::PollType;

use crate::error::{Result, invalid};
use crate::runtime::gpu::{Gpu, Waiting};

/// A sleeping thread wakes hundreds of microseconds late, so short waits poll.
const POLL_FOR: Duration = Duration::from_millis(5);

/// How long another thread may take to deliver the news of work that has ended.
const DELIVERY_TIME: Duration = Duration::from_secs(2);

/// Work to wait for, by its place in the queue if that is known.
pub(crate) struct Submission(Option<u64>);

impl Submission {
    pub fn new(gpu: &Gpu, encoder: wgpu::CommandEncoder) -> Self {
        let commands = encoder.finish();
        let Some((queue, core_commands)) = gpu.queue.as_core().zip(commands.as_core()) else {
            gpu.queue.submit([commands]);
            return Self(gpu.adapter.is_cuda().then_some(0));
        };
        Self(queue.submit(&[core_commands]))
    }

    /// Work that a host submits itself.
    #[cfg(feature = "wgpu31")]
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
        gpu.poll(PollType::Wait { submission_index: self.0, timeout: None })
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

    pub fn poll(&self, how: PollType<u64>) -> Result<()> {
        let failure = self.reach(|| match self.device.as_core() {
            Some(core) => core.poll(how).err().map(|error| self.failure(error)),
            None if matches!(how, PollType::Poll) => {
                self.device.poll(PollType::Poll).err().map(|error| self.failure(error))
            }
            None => self.device.poll(wgpu::PollType::wait_indefinitely()).err().map(|error| self.failure(error)),
        });
        self.check_not_lost()?;
        failure.map_or(Ok(()), Err)
    }
}
