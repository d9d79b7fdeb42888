//! Device memory, reused between calls so that a warm call allocates nothing.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::adapter::Adapter;
use super::device::Device;
use crate::error::{ErrorKind, Result, within_limit};

/// Bind groups are all dropped when there are this many, which only calls of ever-changing sizes reach.
const MAX_BIND_GROUPS: usize = 4096;

/// A number that no other buffer, frame or layout of this process has.
pub(super) fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A storage buffer on loan from the pool. It holds whatever its last user left in it.
#[derive(Clone)]
pub(crate) struct Buffer(Arc<Loan>);

struct Loan {
    allocation: Allocation,
    device: Device,
}

/// A buffer's memory and identity, without a claim on it.
#[derive(Clone)]
pub(super) struct Allocation {
    pub id: u64,
    pub raw: wgpu::Buffer,
}

impl Buffer {
    pub(super) fn allocation(&self) -> &Allocation {
        &self.0.allocation
    }

    /// A number that no other buffer has.
    pub(crate) fn id(&self) -> u64 {
        self.0.allocation.id
    }

    pub(super) fn is_only_handle(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // Submitted work may still use the buffer, but the queue runs it before anything the next borrower submits.
        self.device.with_gpu(|gpu| gpu.pool.lock().give_back(self.allocation.clone()));
    }
}

/// The device memory that a [`Device`] holds for tensors and scratch space, from [`Device::memory_use`].
///
/// It leaves out the driver's own memory, and the staging memory of uploads and downloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUse {
    /// Bytes that live tensors, pyramids and recordings hold.
    pub in_use: u64,
    /// Bytes that are kept for later calls.
    pub idle: u64,
    /// The most that the two have come to together since the device was opened.
    pub peak: u64,
}

pub(super) struct Pool {
    /// By size, then id: a repeated call gets the same buffers, and so finds its bind groups cached.
    idle: BTreeMap<(u64, u64), Idle>,
    idle_bytes: u64,
    /// Idle or on loan.
    all_bytes: u64,
    peak_bytes: u64,
    max_idle_bytes: u64,
    returns: u64,
    /// Kept here because they hold buffers alive, and must go when one is evicted.
    bind_groups: HashMap<Vec<u64>, wgpu::BindGroup>,
}

struct Idle {
    allocation: Allocation,
    since: u64,
}

impl Pool {
    pub fn new(adapter: &Adapter) -> Self {
        let has_own_memory = adapter.info.device_type == wgpu::DeviceType::DiscreteGpu;
        let max_idle_bytes = if has_own_memory { 2 << 30 } else { 512 << 20 };
        Self {
            idle: BTreeMap::new(),
            idle_bytes: 0,
            all_bytes: 0,
            peak_bytes: 0,
            max_idle_bytes,
            returns: 0,
            bind_groups: HashMap::new(),
        }
    }

    /// The bind group of the layout and buffers whose ids are `key`.
    pub fn bind_group(&mut self, key: Vec<u64>, create: impl FnOnce() -> wgpu::BindGroup) -> wgpu::BindGroup {
        if self.bind_groups.len() >= MAX_BIND_GROUPS {
            self.forget_bind_groups();
        }
        self.bind_groups.entry(key).or_insert_with(create).clone()
    }

    pub fn forget_bind_groups(&mut self) {
        self.bind_groups.clear();
    }

    fn take(&mut self, size: u64) -> Option<Allocation> {
        let key = *self.idle.range((size, 0)..(size + 1, 0)).next()?.0;
        self.idle_bytes -= size;
        self.idle.remove(&key).map(|idle| idle.allocation)
    }

    fn give_back(&mut self, allocation: Allocation) {
        let size = allocation.raw.size();
        self.idle_bytes += size;
        self.returns += 1;
        self.idle.insert((size, allocation.id), Idle { allocation, since: self.returns });
        self.shrink_to(self.max_idle_bytes);
    }

    fn shrink_to(&mut self, bytes: u64) {
        while self.idle_bytes > bytes
            && let Some((&oldest, _)) = self.idle.iter().min_by_key(|(_, idle)| idle.since)
        {
            self.idle.remove(&oldest);
            self.idle_bytes -= oldest.0;
            self.all_bytes -= oldest.0;
            self.forget_bind_groups();
        }
    }
}

impl Device {
    /// How much device memory this device holds.
    ///
    /// ```
    /// use anyops::{Device, DeviceOptions, ndarray::Array1};
    ///
    /// let device = Device::open(DeviceOptions::new())?;
    /// let tensor = device.upload(&Array1::<f32>::zeros(1024))?;
    /// assert_eq!(device.memory_use().in_use, 4096);
    /// drop(tensor);
    /// assert_eq!((device.memory_use().in_use, device.memory_use().peak), (0, 4096));
    /// # Ok::<(), anyops::Error>(())
    /// ```
    pub fn memory_use(&self) -> MemoryUse {
        self.with_gpu(|gpu| {
            let pool = gpu.pool.lock();
            MemoryUse { in_use: pool.all_bytes - pool.idle_bytes, idle: pool.idle_bytes, peak: pool.peak_bytes }
        })
    }

    /// The size of the buffer that serves a request: at most an eighth more, so that near sizes share buffers.
    pub(super) fn size_class(&self, bytes: usize) -> u64 {
        let step = (1_usize << bytes.max(1).ilog2().saturating_sub(3)).max(256);
        (bytes.max(1) as u64).next_multiple_of(step as u64).min(self.buffer_limit() as u64)
    }

    /// Borrows a buffer. `what` names its contents in the error if they do not fit one.
    pub(crate) fn allocate(&self, what: &str, bytes: usize) -> Result<Buffer> {
        within_limit(format_args!("the size in bytes of one device buffer for {what}"), bytes, self.buffer_limit())?;
        let size = self.size_class(bytes);
        let allocation = match self.with_gpu(|gpu| gpu.pool.lock().take(size)) {
            Some(allocation) => allocation,
            None => self.create_allocation(size).or_else(|error| match error.kind() {
                ErrorKind::OutOfMemory => {
                    self.with_gpu(|gpu| gpu.pool.lock().shrink_to(0));
                    self.create_allocation(size)
                }
                _ => Err(error),
            })?,
        };
        Ok(Buffer(Arc::new(Loan { allocation, device: self.clone() })))
    }

    fn create_allocation(&self, size: u64) -> Result<Allocation> {
        use wgpu::BufferUsages as Usage;
        let usage = Usage::STORAGE | Usage::INDIRECT | Usage::COPY_SRC | Usage::COPY_DST;
        let raw = self.try_gpu(|gpu| create_buffer(&gpu.device, size, usage))?;
        self.with_gpu(|gpu| {
            let mut pool = gpu.pool.lock();
            pool.all_bytes += size;
            pool.peak_bytes = pool.peak_bytes.max(pool.all_bytes);
        });
        Ok(Allocation { id: unique_id(), raw })
    }
}

pub(super) fn create_buffer(device: &wgpu::Device, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
}
