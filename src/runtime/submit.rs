//! Encoding a recording, submitting it, and reading its report within the same submission.

use super::device::Gpu;
use super::dispatch::{Command, Workgroups};
use super::frame::Frame;
use super::recording::Recording;
use super::timing::{Stopwatch, Timestamps};
use super::transfer::{Mapping, Waiting};
use crate::error::Result;

impl Recording {
    /// Runs the commands, and returns the report and the timed spans.
    pub(super) async fn submit(
        &self,
        timestamps: Timestamps,
        waiting: Waiting,
    ) -> Result<(Vec<u32>, Vec<(&'static str, f64)>)> {
        let device = self.device();
        let report_bytes = (4 * self.report_words).next_multiple_of(8);
        let passes = self.passes(timestamps);
        let submitted = device.try_gpu(|gpu| {
            let stopwatch = Stopwatch::new(gpu, timestamps, passes.iter().map(|pass| pass[0].pipeline.name).collect());
            let all_bytes = report_bytes as u64 + stopwatch.as_ref().map_or(0, Stopwatch::bytes);
            let frame = Frame::take(gpu, &self.params, all_bytes);
            let mut encoder = gpu.device.create_command_encoder(&Default::default());
            for (index, commands) in passes.iter().enumerate() {
                if index > 0 && timestamps != Timestamps::EachDispatch {
                    let next = gpu.device.create_command_encoder(&Default::default());
                    gpu.queue.submit([std::mem::replace(&mut encoder, next).finish()]);
                }
                let timestamp_writes = stopwatch.as_ref().map(|stopwatch| stopwatch.around_pass(index));
                let pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
                encode(gpu, &frame, pass, commands);
            }
            encoder.copy_buffer_to_buffer(&frame.report, 0, &frame.read_back, 0, report_bytes as u64);
            encoder.clear_buffer(&frame.report, 0, Some(report_bytes as u64));
            if let Some(stopwatch) = &stopwatch {
                stopwatch.copy_ticks(&mut encoder, &frame.read_back, report_bytes as u64);
            }
            (Mapping::submit(gpu, encoder, &frame.read_back, all_bytes), frame, stopwatch)
        });
        // A bind group made during a failure may be invalid.
        let (mapping, frame, stopwatch) =
            submitted.inspect_err(|_| device.with_gpu(|gpu| gpu.pool.lock().forget_bind_groups()))?;

        let read = move |bytes: &[u8]| {
            let (report, ticks) = bytes.split_at(report_bytes);
            let spans = stopwatch.map(|stopwatch| stopwatch.spans(&bytemuck::pod_collect_to_vec(ticks)));
            (bytemuck::pod_collect_to_vec(report), spans.unwrap_or_default())
        };
        let results = mapping.read(device, waiting, read).await?;
        device.with_gpu(|gpu| gpu.idle_frames.lock().push(frame));
        Ok(results)
    }

    /// The commands of each compute pass. A pass costs the host more than a dispatch, so there are few.
    fn passes(&self, timestamps: Timestamps) -> Vec<&[Command]> {
        if timestamps == Timestamps::EachDispatch {
            return self.commands.chunks(1).collect();
        }
        let cuts = [&[0], &self.breaks[..], &[self.commands.len()]].concat();
        cuts.windows(2).map(|cut| &self.commands[cut[0]..cut[1]]).filter(|pass| !pass.is_empty()).collect()
    }
}

fn encode(gpu: &Gpu, frame: &Frame, mut pass: wgpu::ComputePass<'_>, commands: &[Command]) {
    for command in commands {
        pass.set_pipeline(&command.pipeline.raw);
        pass.set_bind_group(0, &frame.bind_group(gpu, command), &[command.params_offset]);
        match &command.workgroups {
            Workgroups::Direct(x, y) => pass.dispatch_workgroups(*x, *y, 1),
            Workgroups::Indirect(counts) => pass.dispatch_workgroups_indirect(&counts.raw, 0),
        }
    }
}
