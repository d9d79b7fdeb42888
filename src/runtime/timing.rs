//! Device time, by timestamps at the ends of compute passes: the only place where every back end can take them.

use super::gpu::Gpu;

/// What a recording times on the device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timestamps {
    Off,
    /// One span, from the first dispatch to the last.
    Whole,
    /// A span for each dispatch, named after its kernel.
    EachDispatch,
}

pub(super) struct Stopwatch {
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    nanoseconds_per_tick: f64,
    /// The name of each pass that is timed.
    passes: Vec<&'static str>,
    mode: Timestamps,
}

impl Stopwatch {
    /// `None` if there is nothing to time, or the device cannot time it.
    pub fn new(gpu: &Gpu, mode: Timestamps, passes: Vec<&'static str>) -> Option<Self> {
        let count = 2 * passes.len() as u32;
        let is_possible = gpu.device.features().contains(wgpu::Features::TIMESTAMP_QUERY)
            && (1..=wgpu::QUERY_SET_MAX_QUERIES).contains(&count);
        if !is_possible {
            return None;
        }
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
        let usage = wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC;
        Some(Self {
            queries: gpu.device.create_query_set(&descriptor),
            resolved: gpu.create_buffer(8 * u64::from(count), usage),
            nanoseconds_per_tick: gpu.queue.get_timestamp_period().into(),
            passes,
            mode,
        })
    }

    pub fn bytes(&self) -> u64 {
        self.resolved.size()
    }

    pub fn around_pass(&self, pass: usize) -> wgpu::ComputePassTimestampWrites<'_> {
        wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(2 * pass as u32),
            end_of_pass_write_index: Some(2 * pass as u32 + 1),
        }
    }

    pub fn copy_ticks(&self, encoder: &mut wgpu::CommandEncoder, target: &wgpu::Buffer, offset: u64) {
        encoder.resolve_query_set(&self.queries, 0..2 * self.passes.len() as u32, &self.resolved, 0);
        encoder.copy_buffer_to_buffer(&self.resolved, 0, target, offset, self.bytes());
    }

    /// The named spans in microseconds. Some drivers give zeros or reversed pairs, which count as no reading.
    pub fn spans(&self, ticks: &[u64]) -> Vec<(&'static str, f64)> {
        let span = |name, start: u64, end: u64| {
            (start != 0 && end >= start).then(|| (name, (end - start) as f64 * self.nanoseconds_per_tick / 1e3))
        };
        if self.mode == Timestamps::Whole {
            return Vec::from_iter(span("all", ticks[0], ticks[ticks.len() - 1]));
        }
        self.passes.iter().zip(ticks.chunks(2)).filter_map(|(name, pair)| span(*name, pair[0], pair[1])).collect()
    }
}
