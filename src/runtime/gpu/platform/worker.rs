//! One thread that does what async calls may not wait for, a job at a time. It ends when it has been idle a while.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::Duration;

use futures_channel::oneshot;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::error::{Error, ErrorKind, Result};

/// Longer than a program's frame.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Worker(Arc<(Mutex<Queue>, Condvar)>);

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Box<dyn FnOnce() + Send>>,
    has_thread: bool,
}

impl Worker {
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let (sender, done) = oneshot::channel();
        self.add(Box::new(move || _ = sender.send(catch_unwind(AssertUnwindSafe(job)))))?;
        done.await.expect("every job is run").unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn add(&self, job: Box<dyn FnOnce() + Send>) -> Result<()> {
        let mut queue = self.0.0.lock();
        if !queue.has_thread {
            let own = Self(self.0.clone());
            let started = std::thread::Builder::new().name("anyops".into()).spawn(move || own.work());
            started.map_err(|error| Error::new(ErrorKind::Device, format_args!("cannot start a thread: {error}")))?;
            queue.has_thread = true;
        }
        queue.jobs.push_back(job);
        self.0.1.notify_one();
        Ok(())
    }

    fn work(&self) {
        let mut queue = self.0.0.lock();
        loop {
            self.0.1.wait_while_for(&mut queue, |queue| queue.jobs.is_empty(), PATIENCE);
            let Some(job) = queue.jobs.pop_front() else { break };
            MutexGuard::unlocked(&mut queue, job);
        }
        queue.has_thread = false;
    }
}
