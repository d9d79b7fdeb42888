//! Putting commands on the chosen stream.

use std::sync::Arc;

use wgpu::custom::*;

use super::buffer::{Buffer, Place};
use super::device::Device;
use super::encoder::{Command, CommandBuffer, Span};
use super::pipeline::Workgroups;
use super::{absent, ours};
use crate::error::{Error, Result};
use crate::gpu::Current;
use crate::stream::{Event, Stream};

impl Device {
    /// Runs calls that queue work on `buffers`. On those of our own, the work follows that of other streams.
    fn enqueue<'a>(
        &self,
        buffers: impl IntoIterator<Item = &'a Buffer>,
        calls: impl FnOnce(&Current, Stream) -> Result<()>,
    ) -> Result<()> {
        if self.is_lost() {
            return Ok(());
        }
        let (current, stream) = (self.gpu.enter()?, Stream::chosen());
        let mut own: Vec<_> = buffers.into_iter().filter_map(Buffer::last_uses).collect();
        if own.is_empty() {
            return calls(&current, stream);
        }
        if stream.is_capturing(&current)? {
            return Err(Error::other(
                "the stream is being captured into a CUDA graph, so nothing can be read back, \
                 and all memory must come from the host's allocator",
            ));
        }
        own.sort_by_key(|&uses| std::ptr::from_ref(uses));
        own.dedup_by_key(|uses| std::ptr::from_ref(*uses));
        let mut earlier = vec![];
        own.iter().for_each(|uses| earlier.extend_from_slice(&uses.lock()));
        earlier.sort_by_key(Arc::as_ptr);
        earlier.dedup_by_key(|event| Arc::as_ptr(event));
        earlier.iter().try_for_each(|event| stream.follow(&current, event))?;

        // Even after a failure, some of the work may have been queued.
        let result = calls(&current, stream);
        let end = Arc::new(Event::record(&current, stream, false)?);
        for uses in own {
            // Another thread may have added a use meanwhile, which this work does not follow.
            let mut uses = uses.lock();
            uses.retain(|event| earlier.binary_search_by_key(&Arc::as_ptr(event), Arc::as_ptr).is_err());
            uses.push(end.clone());
        }
        result
    }

    pub(super) fn write(&self, buffer: &Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
        if let Place::Uniform(contents) = &buffer.place {
            buffer.check(offset, bytes.len() as u64)?;
            contents.lock()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
            return Ok(());
        }
        let to = Span { buffer: buffer.clone(), offset, bytes: bytes.len() as u64 };
        self.enqueue([buffer], |current, stream| self.upload(current, stream, bytes, &to))
    }

    pub(super) fn clear(&self, buffer: &Buffer) -> Result<()> {
        self.run(&[Command::Clear(Span { buffer: buffer.clone(), offset: 0, bytes: buffer.size() })])
    }

    fn run(&self, commands: &[Command]) -> Result<()> {
        let mut buffers = Vec::with_capacity(8 * commands.len());
        for command in commands {
            let spans = match command {
                Command::Launch(launch, workgroups) => {
                    buffers.extend(launch.group.buffers());
                    if let Workgroups::Indirect(counts, _) = workgroups {
                        buffers.push(counts);
                    }
                    continue;
                }
                Command::Timestamp(..) => continue,
                Command::Copy { from, to } | Command::Take { from, to } => [from, to],
                Command::Clear(span) | Command::Resolve(_, _, span) => [span; 2],
            };
            // As in WebGPU, a list with a bad range does not run at all.
            spans.iter().try_for_each(|span| span.address().map(drop))?;
            buffers.extend(spans.map(|span| &span.buffer));
        }
        self.enqueue(buffers, |current, stream| commands.iter().try_for_each(|one| self.run_one(current, stream, one)))
    }

    fn run_one(&self, current: &Current, stream: Stream, command: &Command) -> Result<()> {
        let no_query = || Error::other("a query is missing, or has not been written");
        match command {
            Command::Launch(launch, workgroups) => launch.run(self, current, stream, workgroups),
            Command::Copy { from, to } => from.copy(current, stream, to),
            Command::Take { from, to } => self.take(current, stream, from, to),
            Command::Clear(span) => span.clear(current, stream),
            Command::Timestamp(queries, index) => {
                let event = Event::record(current, stream, true)?;
                *queries.0.lock().get_mut(*index as usize).ok_or_else(no_query)? = Some(event);
                Ok(())
            }
            // Only the host can read events, and only as differences. So this waits, and counts from 1 at the first.
            Command::Resolve(queries, range, to) => {
                let events = queries.0.lock();
                let event = |index: u32| events.get(index as usize).and_then(Option::as_ref).ok_or_else(no_query);
                let mut ticks = vec![];
                for index in range.clone() {
                    ticks.extend((1 + event(index)?.nanoseconds_since(current, event(range.start)?)?).to_ne_bytes());
                }
                self.upload(current, stream, &ticks, to)
            }
        }
    }
}

impl QueueInterface for Device {
    fn write_buffer(&self, buffer: &DispatchBuffer, offset: u64, bytes: &[u8]) {
        self.errors.catch(self.write(ours(buffer.as_custom()), offset, bytes));
    }

    fn submit(&self, lists: &mut dyn Iterator<Item = DispatchCommandBuffer>) -> Option<u64> {
        for list in lists {
            self.errors.catch(self.run(&ours::<CommandBuffer>(list.as_custom()).0));
        }
        Some(0)
    }

    fn get_timestamp_period(&self) -> f32 {
        1.0
    }

    absent! {
        fn create_staging_buffer(wgpu::BufferSize) -> Option<DispatchQueueWriteBuffer>;
        fn validate_write_buffer(&DispatchBuffer, u64, wgpu::BufferSize) -> Option<()>;
        fn write_staging_buffer(&DispatchBuffer, u64, DispatchQueueWriteBuffer);
        fn write_texture(wgpu::TexelCopyTextureInfo<'_>, &[u8], wgpu::TexelCopyBufferLayout, wgpu::Extent3d);
        fn on_submitted_work_done(BoxSubmittedWorkDoneCallback);
        fn compact_blas(&DispatchBlas) -> (Option<u64>, DispatchBlas);
        fn present(&DispatchSurfaceOutputDetail);
    }
}
