//! A recording in a host's command encoder.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_channel::oneshot;

use super::device::Device;
use super::frame::BusyFrame;
use super::gpu::{Submission, Waiting, block_on, unique_id};
use super::recording::Recording;
use super::report::Fault;
use super::submit::encode_report;
use crate::error::Result;

/// A recording that `encode` has put in a host's encoder.
///
/// It may be dropped at any time. The work still runs, but nobody learns of an error in it.
pub struct Encoded {
    submission: Submission,
    ending: oneshot::Receiver<Ending>,
    has_ended: Arc<AtomicBool>,
    device: Device,
}

enum Ending {
    Succeeded,
    BrokeRule(Fault, usize),
    DidNotRun,
}

impl Recording {
    pub(crate) fn encode(mut self, encoder: &mut wgpu::CommandEncoder) -> Result<Encoded> {
        let signatures = self.sign()?;
        let (device, report_bytes) = (self.device().clone(), self.report_bytes());
        let gpu = device.gpu();
        self.compile()?;
        // wgpu maps the report even if it refuses the host's submission. A stamp tells a fresh one from a stale one.
        let stamp = (!unique_id()).to_le_bytes();
        let all_bytes = report_bytes + stamp.len() as u64;
        let mut frame = BusyFrame::take(device.memory(), self.params.len() as u64, all_bytes)?;
        // All that can fail comes first, so that a failure leaves the host's encoder valid.
        let bind_groups = gpu.attempt(|| {
            gpu.queue.write_buffer(&frame.report, report_bytes, &stamp);
            frame.bind(gpu, &self.params, &self.commands)
        })?;
        let descriptor = wgpu::ComputePassDescriptor { label: Some("anyops"), timestamp_writes: None };
        self.encode_pass(encoder.begin_compute_pass(&descriptor), 0..self.commands.len(), &bind_groups);
        encode_report(encoder, &frame, all_bytes);

        let (sender, ending) = oneshot::channel();
        let has_ended = Arc::new(AtomicBool::new(false));
        let (read_back, ended, turns) = (frame.read_back.clone(), has_ended.clone(), gpu.turns);
        // The encoder owns these from here on, so the pool lends none of its buffers while it is unsubmitted.
        let (held, faults) = (std::mem::take(&mut self.held), std::mem::take(&mut self.faults));
        let outcome = self.outcome().clone();
        encoder.map_buffer_on_submit(&read_back, wgpu::MapMode::Read, ..all_bytes, move |mapped| {
            let report = turns.take(|| mapped.ok().and_then(|()| read_report(frame, report_bytes, &stamp)));
            let report = report.filter(|report| signatures.are_in(report));
            let ending = match report.map(|report| (faults.first_in(&report), report)) {
                None => Ending::DidNotRun,
                Some((Some((fault, row)), _)) => Ending::BrokeRule(fault, row),
                Some((None, report)) => {
                    outcome.publish(report);
                    Ending::Succeeded
                }
            };
            drop((held, faults));
            _ = sender.send(ending);
            ended.store(true, Ordering::Release);
        });
        Ok(Encoded { submission: Submission::by_host(gpu), ending, has_ended, device })
    }
}

fn read_report(frame: BusyFrame, report_bytes: u64, stamp: &[u8]) -> Option<Vec<u32>> {
    let mapped = frame.read_back.get_mapped_range(..report_bytes + stamp.len() as u64).ok()?;
    let report = bytemuck::pod_collect_to_vec(mapped.strip_suffix(stamp)?);
    drop(mapped);
    frame.read_back.unmap();
    frame.give_back();
    Some(report)
}

impl Encoded {
    /// Whether the work has ended, well or badly, as far as wgpu has seen.
    ///
    /// wgpu looks whenever the host submits or polls, and in a browser by itself. This call does neither.
    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Acquire) || self.device.is_lost()
    }

    /// Waits for the work, once the host has submitted its encoder. The outputs then have their final shapes.
    ///
    /// # Errors
    ///
    /// As for [`Recording::finish`]. It also fails if the encoder has not been submitted, or wgpu refused it.
    pub fn finish(self) -> Result<()> {
        block_on(|waiting| self.wait(waiting))
    }

    /// Like [`finish`](Self::finish), without blocking the thread. It needs no particular executor.
    pub async fn finish_async(self) -> Result<()> {
        self.wait(Waiting::InBackground).await
    }

    async fn wait(self, waiting: Waiting) -> Result<()> {
        let ending = self.submission.wait(self.device.gpu(), self.ending, waiting).await?;
        self.device.gpu().check_not_lost()?;
        match ending {
            Ending::Succeeded => Ok(()),
            Ending::BrokeRule(fault, row) => Err(fault.describe(self.device.memory(), row, waiting).await),
            Ending::DidNotRun => Err(self.device.gpu().failure("the submission that held the recording did not run")),
        }
    }
}

impl fmt::Debug for Encoded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoded").field("device", &self.device).field("has_ended", &self.has_ended()).finish()
    }
}
