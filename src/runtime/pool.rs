//! Device memory, reused between calls so that a warm call allocates nothing.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::adapter::Adapter;
use super::device::{Device, Turns};
use super::frame::Frame;
use super::staging::StagingBuffer;
use crate::error::{ErrorKind, Result, require, within_limit};

/// Bind groups are all dropped when there are this many, which only calls of ever-changing sizes reach.
const MAX_BIND_GROUPS: usize = 4096;

/// A number that no other buffer, frame or layout of this process has. Later ones are larger.
pub(super) fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A host's source of buffers. `None` means that it is out of memory.
pub(crate) type Allocator = dyn Fn(&wgpu::BufferDescriptor<'_>) -> Option<wgpu::Buffer> + Send + Sync;

/// A storage buffer on loan, from the pool or from a host. It holds whatever its last user left in it.
#[derive(Clone)]
pub(crate) struct Buffer(Arc<Loan>);

struct Loan {
    /// Taken only by `drop`.
    allocation: Option<Arc<Allocation>>,
    is_hosts: bool,
    pool: Arc<Pool>,
}

/// A buffer's memory and identity, without a claim on it.
pub(crate) struct Allocation {
    pub id: u64,
    pub raw: wgpu::Buffer,
    /// Only a host's buffer is bound from anywhere but its start.
    pub offset: u64,
    pub size: u64,
}

impl Buffer {
    pub(crate) fn allocation(&self) -> &Arc<Allocation> {
        self.0.allocation.as_ref().expect("a buffer in use has not been dropped")
    }

    /// A number that no other buffer has.
    pub(crate) fn id(&self) -> u64 {
        self.allocation().id
    }

    /// Whether the holder of this handle may overwrite the buffer.
    pub(super) fn is_spare(&self) -> bool {
        Arc::strong_count(&self.0) == 1 && !self.0.is_hosts
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // Submitted work may still use the buffer, but the queue runs it before anything the next borrower submits.
        self.pool.with(|stock| match self.allocation.take() {
            Some(allocation) if self.is_hosts => stock.forget(allocation.id),
            Some(allocation) => stock.give_back(allocation),
            None => {}
        });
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

/// It holds no queue, so the queue's callbacks may hold it and its buffers without making a cycle.
pub(super) struct Pool {
    turns: Turns,
    allocator: Option<Box<Allocator>>,
    stock: Mutex<Stock>,
}

#[derive(Default)]
pub(super) struct Stock {
    /// By size, then id: a repeated call gets the same buffers, and so finds its bind groups cached.
    idle: BTreeMap<(u64, u64), Idle>,
    idle_bytes: u64,
    /// Idle or on loan.
    all_bytes: u64,
    peak_bytes: u64,
    max_idle_bytes: u64,
    /// Buffers with lower ids may be invalid, and are not kept.
    first_sound_id: u64,
    pub frames: Vec<Frame>,
    pub staging: Vec<StagingBuffer>,
    /// Kept here because they hold buffers alive, and must go when one is evicted.
    bind_groups: HashMap<Vec<u64>, wgpu::BindGroup>,
}

struct Idle {
    allocation: Arc<Allocation>,
    since: u64,
}

impl Pool {
    pub fn new(adapter: &Adapter, allocator: Option<Box<Allocator>>) -> Self {
        let has_own_memory = adapter.info.device_type == wgpu::DeviceType::DiscreteGpu;
        let max_idle_bytes = if has_own_memory { 2 << 30 } else { 512 << 20 };
        Self { turns: Turns::of(adapter), allocator, stock: Mutex::new(Stock { max_idle_bytes, ..Stock::default() }) }
    }

    /// `work` must not submit or poll, as the callbacks that those run may give buffers back.
    pub fn with<T>(&self, work: impl FnOnce(&mut Stock) -> T) -> T {
        self.turns.take(|| work(&mut self.stock.lock()))
    }

    /// Drops all that has been made so far, now or when it comes back.
    #[cfg_attr(not(target_family = "wasm"), expect(dead_code, reason = "only a browser reports errors late"))]
    pub fn spoil(&self) {
        self.with(|stock| {
            stock.first_sound_id = unique_id();
            stock.clear();
        });
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.with(Stock::clear);
    }
}

impl Stock {
    /// The bind group of the layout and buffers whose ids are `key`.
    pub fn bind_group(&mut self, key: &[u64], create: impl FnOnce() -> wgpu::BindGroup) -> wgpu::BindGroup {
        if let Some(known) = self.bind_groups.get(key) {
            return known.clone();
        }
        if self.bind_groups.len() >= MAX_BIND_GROUPS {
            self.bind_groups.clear();
        }
        self.bind_groups.entry(key.to_vec()).or_insert_with(create).clone()
    }

    /// Drops the bind groups that hold a buffer or a frame alive.
    pub fn forget(&mut self, id: u64) {
        self.bind_groups.retain(|key, _| !key.contains(&id));
    }

    fn take(&mut self, size: u64) -> Option<Arc<Allocation>> {
        let key = *self.idle.range((size, 0)..(size + 1, 0)).next()?.0;
        self.idle_bytes -= size;
        self.idle.remove(&key).map(|idle| idle.allocation)
    }

    fn give_back(&mut self, allocation: Arc<Allocation>) {
        let key = (allocation.size, allocation.id);
        self.idle_bytes += allocation.size;
        self.idle.insert(key, Idle { allocation, since: unique_id() });
        // One that could never stay must not push out all the others first.
        if key.0 > self.max_idle_bytes || key.1 < self.first_sound_id {
            self.evict(key);
        }
        self.shrink_to(self.max_idle_bytes);
    }

    fn evict(&mut self, (size, id): (u64, u64)) {
        self.idle.remove(&(size, id));
        self.idle_bytes -= size;
        self.all_bytes -= size;
        self.forget(id);
    }

    fn shrink_to(&mut self, bytes: u64) {
        while self.idle_bytes > bytes
            && let Some((&oldest, _)) = self.idle.iter().min_by_key(|(_, idle)| idle.since)
        {
            self.evict(oldest);
        }
    }

    fn clear(&mut self) {
        self.bind_groups.clear();
        self.frames.clear();
        self.staging.clear();
        self.idle.clear();
        self.all_bytes -= std::mem::take(&mut self.idle_bytes);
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
    /// assert_eq!((device.memory_use().in_use, device.memory_use().idle), (0, 4096));
    /// device.release_idle_memory();
    /// assert_eq!((device.memory_use().idle, device.memory_use().peak), (0, 4096));
    /// # Ok::<(), anyops::Error>(())
    /// ```
    pub fn memory_use(&self) -> MemoryUse {
        self.pool().with(|stock| MemoryUse {
            in_use: stock.all_bytes - stock.idle_bytes,
            idle: stock.idle_bytes,
            peak: stock.peak_bytes,
        })
    }

    /// Gives the memory that is kept for later calls back to the driver. Tensors keep theirs.
    pub fn release_idle_memory(&self) {
        self.pool().with(Stock::clear);
    }

    /// Caps the memory that is kept for later calls: 2 GiB at first on a discrete GPU, and otherwise 512 MiB.
    ///
    /// What was used longest ago goes first. The cap does not bound what tensors and running ops hold.
    pub fn set_max_idle_bytes(&self, bytes: u64) {
        self.pool().with(|stock| {
            stock.max_idle_bytes = bytes;
            stock.shrink_to(bytes);
        });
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
        let allocation = match self.pool().with(|stock| stock.take(size)) {
            Some(allocation) => allocation,
            None => self.making_room(|| self.create_allocation(size))?,
        };
        Ok(Buffer(Arc::new(Loan { allocation: Some(allocation), is_hosts: false, pool: self.pool().clone() })))
    }

    /// A range of a host's buffer, for kernels to read.
    #[cfg(feature = "wgpu31")]
    pub(crate) fn borrow(&self, raw: &wgpu::Buffer, offset: u64, size: u64) -> Buffer {
        let allocation = Some(Arc::new(Allocation { id: unique_id(), raw: raw.clone(), offset, size }));
        Buffer(Arc::new(Loan { allocation, is_hosts: true, pool: self.pool().clone() }))
    }

    /// If `create` runs out of memory, frees all that can be freed and tries once more.
    pub(super) fn making_room<T>(&self, create: impl Fn() -> Result<T>) -> Result<T> {
        create().or_else(|error| match error.kind() {
            ErrorKind::OutOfMemory => {
                self.drain_queue()?;
                self.release_idle_memory();
                create()
            }
            _ => Err(error),
        })
    }

    fn create_allocation(&self, size: u64) -> Result<Arc<Allocation>> {
        use wgpu::BufferUsages as Usage;
        let usage = Usage::STORAGE | Usage::INDIRECT | Usage::COPY_SRC | Usage::COPY_DST;
        let raw = self.try_gpu(|gpu| match &self.pool().allocator {
            Some(allocator) => allocator(&describe_buffer(size, usage)),
            None => Some(create_buffer(&gpu.device, size, usage)),
        })?;
        let raw = raw.ok_or_else(|| self.out_of_memory())?;
        require!(
            raw.size() >= size && raw.usage().contains(usage),
            "the allocator was asked for {size} bytes with {usage:?}, but gave {} with {:?}",
            raw.size(),
            raw.usage()
        );
        if self.adapter().info.backend == wgpu::Backend::Gl && !self.holds_a_word(&raw, size - 4)? {
            // On GL, wgpu does not notice that the driver had no memory, and every use of the buffer does nothing.
            self.with_gpu(|_| drop(raw));
            return Err(self.out_of_memory());
        }
        self.pool().with(|stock| {
            stock.all_bytes += size;
            stock.peak_bytes = stock.peak_bytes.max(stock.all_bytes);
        });
        Ok(Arc::new(Allocation { id: unique_id(), raw, offset: 0, size }))
    }
}

fn describe_buffer(size: u64, usage: wgpu::BufferUsages) -> wgpu::BufferDescriptor<'static> {
    wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false }
}

pub(super) fn create_buffer(device: &wgpu::Device, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
    device.create_buffer(&describe_buffer(size, usage))
}
