//! Encoding a recording, submitting it, and reading its report within the same submission.

use std::ops::Range;

use super::dispatch::Workgroups;
use super::frame::{BusyFrame, Frame};
use super::mapping::Mapping;
use super::platform::Waiting;
use super::recording::Recording;
use super::timing::{Stopwatch, Timestamps};
use crate::error::Result;

impl Recording {
    /// Runs the commands, and returns the report and the timed spans.
    pub(super) async fn submit(
        &self,
        timestamps: Timestamps,
        waiting: Waiting,
    ) -> Result<(Vec<u32>, Vec<(&'static str, f64)>)> {
        let (device, report_bytes, passes) = (self.device(), self.report_bytes(), self.passes(timestamps));
        device.compile(&self.commands)?;
        let stopwatch = match timestamps {
            Timestamps::Off => None,
            _ => {
                let names = passes.iter().map(|pass| self.commands[pass.start].pipeline.name()).collect();
                device.try_gpu(|gpu| Stopwatch::new(gpu, timestamps, names))?
            }
        };
        let all_bytes = report_bytes + stopwatch.as_ref().map_or(0, Stopwatch::bytes);
        let mut frame = BusyFrame::take(device, self.params.len() as u64, all_bytes)?;
        let mapping = device.try_gpu(|gpu| {
            let bind_groups = frame.bind(gpu, &self.params, &self.commands);
            let mut encoder = gpu.device.create_command_encoder(&Default::default());
            for (index, commands) in passes.into_iter().enumerate() {
                if index > 0 && timestamps != Timestamps::EachDispatch {
                    let next = gpu.device.create_command_encoder(&Default::default());
                    gpu.queue.submit([std::mem::replace(&mut encoder, next).finish()]);
                }
                let timestamp_writes = stopwatch.as_ref().map(|stopwatch| stopwatch.around_pass(index));
                let pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
                self.encode_pass(pass, commands, &bind_groups);
            }
            encode_report(&mut encoder, &frame, report_bytes);
            if let Some(stopwatch) = &stopwatch {
                stopwatch.copy_ticks(&mut encoder, &frame.read_back, report_bytes);
            }
            Mapping::after(gpu, encoder, &frame.read_back, wgpu::MapMode::Read, all_bytes)
        })?;

        let read = move |bytes: &[u8]| {
            let (report, ticks) = bytes.split_at(report_bytes as usize);
            let spans = stopwatch.map(|stopwatch| stopwatch.spans(&bytemuck::pod_collect_to_vec(ticks)));
            (bytemuck::pod_collect_to_vec(report), spans.unwrap_or_default())
        };
        let results = mapping.read(device, &frame.read_back, waiting, read).await?;
        frame.give_back();
        Ok(results)
    }

    pub(super) fn report_bytes(&self) -> u64 {
        (4 * self.report_words as u64).next_multiple_of(8)
    }

    /// The commands of each compute pass. A pass costs the host more than a dispatch, so there are few.
    fn passes(&self, timestamps: Timestamps) -> Vec<Range<usize>> {
        if timestamps == Timestamps::EachDispatch {
            return (0..self.commands.len()).map(|index| index..index + 1).collect();
        }
        let cuts = [&[0], &self.breaks[..], &[self.commands.len()]].concat();
        cuts.windows(2).map(|cut| cut[0]..cut[1]).filter(|pass| !pass.is_empty()).collect()
    }

    pub(super) fn encode_pass(
        &self,
        mut pass: wgpu::ComputePass<'_>,
        commands: Range<usize>,
        bind_groups: &[wgpu::BindGroup],
    ) {
        for (command, bind_group) in self.commands[commands.clone()].iter().zip(&bind_groups[commands]) {
            pass.set_pipeline(&command.pipeline.compiled().raw);
            pass.set_bind_group(0, bind_group, &[command.params_offset]);
            match &command.workgroups {
                Workgroups::Direct(x, y) => pass.dispatch_workgroups(*x, *y, 1),
                Workgroups::Indirect(counts) => pass.dispatch_workgroups_indirect(&counts.raw, 0),
            }
        }
    }
}

/// Copies the report to where the host can read it, and leaves it as zeros for the next recording.
pub(super) fn encode_report(encoder: &mut wgpu::CommandEncoder, frame: &Frame, bytes: u64) {
    encoder.copy_buffer_to_buffer(&frame.report, 0, &frame.read_back, 0, bytes);
    encoder.clear_buffer(&frame.report, 0, Some(bytes));
}
