//! Lists of commands. Nothing reaches the driver until they are submitted.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use wgpu::custom::*;

use super::buffer::Buffer;
use super::pipeline::{BindGroup, Launch, Pipeline, Workgroups};
use super::{absent, ours};
use crate::stream::Event;

#[derive(Debug)]
pub(super) enum Command {
    Launch(Launch, Workgroups),
    Copy {
        from: Span,
        to: Span,
    },
    /// A copy that leaves zeros behind.
    Take {
        from: Span,
        to: Span,
    },
    Clear(Span),
    Timestamp(QuerySet, u32),
    Resolve(QuerySet, Range<u32>, Span),
}

/// Bytes of a buffer.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub buffer: Buffer,
    pub offset: u64,
    pub bytes: u64,
}

impl Span {
    fn new(buffer: &DispatchBuffer, offset: u64, bytes: Option<u64>) -> Self {
        let buffer: &Buffer = ours(buffer.as_custom());
        Self { buffer: buffer.clone(), offset, bytes: bytes.unwrap_or(buffer.size().saturating_sub(offset)) }
    }

    fn is_same(&self, other: &Span) -> bool {
        std::ptr::eq(&*self.buffer, &*other.buffer) && (self.offset, self.bytes) == (other.offset, other.bytes)
    }
}

#[derive(Clone, Debug)]
pub(super) struct QuerySet(pub Arc<Mutex<Vec<Option<Event>>>>);

impl QuerySet {
    pub fn new(count: u32) -> Self {
        Self(Arc::new(Mutex::new((0..count).map(|_| None).collect())))
    }
}

impl QuerySetInterface for QuerySet {
    fn destroy(&self) {}

    fn ty(&self) -> wgpu::QueryType {
        wgpu::QueryType::Timestamp
    }

    fn count(&self) -> u32 {
        self.0.lock().len() as u32
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Encoder(Arc<Mutex<Vec<Command>>>);

#[derive(Debug)]
pub(super) struct CommandBuffer(pub Vec<Command>);

impl CommandBufferInterface for CommandBuffer {}

impl Encoder {
    fn push(&self, command: Command) {
        self.0.lock().push(command);
    }
}

impl CommandEncoderInterface for Encoder {
    fn copy_buffer_to_buffer(
        &self,
        from: &DispatchBuffer,
        start: u64,
        to: &DispatchBuffer,
        at: u64,
        bytes: Option<u64>,
    ) {
        let from = Span::new(from, start, bytes);
        self.push(Command::Copy { to: Span::new(to, at, Some(from.bytes)), from });
    }

    fn clear_buffer(&self, buffer: &DispatchBuffer, offset: u64, bytes: Option<u64>) {
        let (span, mut commands) = (Span::new(buffer, offset, bytes), self.0.lock());
        match commands.pop_if(|last| matches!(last, Command::Copy { from, .. } if from.is_same(&span))) {
            Some(Command::Copy { from, to }) => commands.push(Command::Take { from, to }),
            _ => commands.push(Command::Clear(span)),
        }
    }

    fn begin_compute_pass(&self, descriptor: &wgpu::ComputePassDescriptor<'_>) -> DispatchComputePass {
        let mut last = None;
        if let Some(writes) = &descriptor.timestamp_writes {
            let stamp = |index| Command::Timestamp(ours::<QuerySet>(writes.query_set.as_custom()).clone(), index);
            self.0.lock().extend(writes.beginning_of_pass_write_index.map(stamp));
            last = writes.end_of_pass_write_index.map(stamp);
        }
        DispatchComputePass::custom(Pass { encoder: self.clone(), launch: Launch::default(), last })
    }

    fn resolve_query_set(&self, queries: &DispatchQuerySet, first: u32, count: u32, to: &DispatchBuffer, at: u64) {
        let (queries, to): (&QuerySet, _) = (ours(queries.as_custom()), Span::new(to, at, Some(8 * u64::from(count))));
        self.push(Command::Resolve(queries.clone(), first..first + count, to));
    }

    fn finish(&mut self) -> DispatchCommandBuffer {
        DispatchCommandBuffer::custom(CommandBuffer(std::mem::take(&mut self.0.lock())))
    }

    fn insert_debug_marker(&self, _: &str) {}

    fn push_debug_group(&self, _: &str) {}

    fn pop_debug_group(&self) {}

    fn transition_resources<'a>(
        &mut self,
        _: &mut dyn Iterator<Item = wgpu::BufferTransition<&'a DispatchBuffer>>,
        _: &mut dyn Iterator<Item = wgpu::TextureTransition<&'a DispatchTexture>>,
    ) {
    }

    fn mark_acceleration_structures_built<'a>(
        &self,
        _: &mut dyn Iterator<Item = &'a wgpu::Blas>,
        _: &mut dyn Iterator<Item = &'a wgpu::Tlas>,
    ) {
        unimplemented!("the CUDA back end traces no rays")
    }

    fn build_acceleration_structures<'a>(
        &self,
        _: &mut dyn Iterator<Item = &'a wgpu::BlasBuildEntry<'a>>,
        _: &mut dyn Iterator<Item = &'a wgpu::Tlas>,
    ) {
        unimplemented!("the CUDA back end traces no rays")
    }

    absent! {
        fn copy_buffer_to_texture(wgpu::TexelCopyBufferInfo<'_>, wgpu::TexelCopyTextureInfo<'_>, wgpu::Extent3d);
        fn copy_texture_to_buffer(wgpu::TexelCopyTextureInfo<'_>, wgpu::TexelCopyBufferInfo<'_>, wgpu::Extent3d);
        fn copy_texture_to_texture(wgpu::TexelCopyTextureInfo<'_>, wgpu::TexelCopyTextureInfo<'_>, wgpu::Extent3d);
        fn begin_render_pass(&wgpu::RenderPassDescriptor<'_>) -> DispatchRenderPass;
        fn begin_ray_tracing_pass(&wgpu::RayTracingPassDescriptor<'_>) -> DispatchRayTracingPass;
        fn clear_texture(&DispatchTexture, &wgpu::ImageSubresourceRange);
        fn write_timestamp(&DispatchQuerySet, u32);
    }
}

#[derive(Debug)]
struct Pass {
    encoder: Encoder,
    launch: Launch,
    /// The timestamp that ends it.
    last: Option<Command>,
}

impl ComputePassInterface for Pass {
    fn set_pipeline(&mut self, pipeline: &DispatchComputePipeline) {
        self.launch.pipeline = ours::<Pipeline>(pipeline.as_custom()).clone();
    }

    fn set_bind_group(&mut self, index: u32, group: Option<&DispatchBindGroup>, offsets: &[u32]) {
        if let (0, Some(group)) = (index, group) {
            self.launch.group = ours::<BindGroup>(group.as_custom()).clone();
            offsets.clone_into(&mut self.launch.offsets);
        }
    }

    fn dispatch_workgroups(&mut self, x: u32, y: u32, z: u32) {
        self.encoder.push(Command::Launch(self.launch.clone(), Workgroups::Direct([x, y, z])));
    }

    fn dispatch_workgroups_indirect(&mut self, counts: &DispatchBuffer, offset: u64) {
        let workgroups = Workgroups::Indirect(ours::<Buffer>(counts.as_custom()).clone(), offset);
        self.encoder.push(Command::Launch(self.launch.clone(), workgroups));
    }

    fn insert_debug_marker(&mut self, _: &str) {}

    fn push_debug_group(&mut self, _: &str) {}

    fn pop_debug_group(&mut self) {}

    fn transition_resources<'a>(
        &mut self,
        _: &mut dyn Iterator<Item = wgpu::BufferTransition<&'a DispatchBuffer>>,
        _: &mut dyn Iterator<Item = wgpu::TextureTransition<&'a DispatchTextureView>>,
    ) {
    }

    absent! {
        mut
        fn set_immediates(u32, &[u8]);
        fn write_timestamp(&DispatchQuerySet, u32);
        fn begin_pipeline_statistics_query(&DispatchQuerySet, u32);
        fn end_pipeline_statistics_query();
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.encoder.0.lock().extend(self.last.take());
    }
}
