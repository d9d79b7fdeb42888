//! Buffers, and mapping them.

use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use wgpu::BufferUsages as Usage;
use wgpu::custom::{BufferInterface, BufferMapCallback, BufferMappedRangeInterface, DispatchBufferMappedRange};

use super::device::Device;
use crate::error::{Error, Result};
use crate::gpu::Current;
use crate::memory::Memory;
use crate::stream::{Event, Stream};

const MAPPABLE: Usage = Usage::MAP_READ.union(Usage::MAP_WRITE);

#[derive(Clone, Debug)]
pub(super) struct Buffer(Arc<State>);

#[derive(Debug)]
pub(super) struct State {
    device: Device,
    size: u64,
    usage: Usage,
    pub place: Place,
    is_destroyed: AtomicBool,
    /// The contents of a buffer on the device, from its creation until it is unmapped.
    first_contents: Mutex<Option<Memory>>,
}

#[derive(Debug)]
pub(super) enum Place {
    /// A uniform buffer stays on the host, and its bytes are passed to each kernel by value.
    Uniform(Mutex<Vec<u8>>),
    /// Memory of our own, and the work that last used it: work on another stream follows that.
    Own(Memory, Mutex<Vec<Arc<Event>>>),
    /// A host's memory.
    Lent(Memory),
    Invalid,
}

/// A request to map a buffer once its work has ended.
pub(super) struct Mapping {
    events: Vec<Arc<Event>>,
    callback: BufferMapCallback,
}

/// The memory that a buffer of this back end starts.
pub fn memory_of(buffer: &wgpu::Buffer) -> Option<&Memory> {
    match &buffer.as_custom::<Buffer>()?.place {
        Place::Own(memory, _) | Place::Lent(memory) => Some(memory),
        Place::Uniform(_) | Place::Invalid => None,
    }
}

impl Buffer {
    fn at(device: &Device, size: u64, usage: Usage, place: Place) -> Self {
        let (device, is_destroyed) = (device.clone(), false.into());
        Self(Arc::new(State { device, size, usage, place, is_destroyed, first_contents: Mutex::default() }))
    }

    pub fn new(device: &Device, descriptor: &wgpu::BufferDescriptor<'_>) -> Self {
        let made = device.errors.catch(Self::zeroed(device, descriptor));
        made.unwrap_or_else(|| Self::at(device, descriptor.size, descriptor.usage, Place::Invalid))
    }

    fn zeroed(device: &Device, descriptor: &wgpu::BufferDescriptor<'_>) -> Result<Self> {
        let &wgpu::BufferDescriptor { size, usage, mapped_at_creation, .. } = descriptor;
        let on_host = || {
            let memory = device.gpu.enter()?.allocate(size as usize, true)?;
            // SAFETY: the memory is new, and on the host.
            unsafe { std::ptr::write_bytes(memory.address() as *mut u8, 0, memory.bytes()) };
            Ok(memory)
        };
        let at = |place| Self::at(device, size, usage, place);
        if usage.intersects(MAPPABLE) {
            return Ok(at(Place::Own(on_host()?, Mutex::default())));
        }
        let buffer = if usage.contains(Usage::UNIFORM) {
            at(Place::Uniform(Mutex::new(vec![0; size as usize])))
        } else {
            let buffer = at(Place::Own(device.allocate(size as usize)?, Mutex::default()));
            device.clear(&buffer)?;
            buffer
        };
        if mapped_at_creation {
            *buffer.first_contents.lock() = Some(on_host()?);
        }
        Ok(buffer)
    }

    pub fn over(device: &Device, memory: &Memory, bytes: usize) -> Self {
        assert!(bytes <= memory.bytes(), "{memory:?} is shorter than {bytes}");
        let usage = Usage::STORAGE | Usage::INDIRECT | Usage::COPY_SRC | Usage::COPY_DST;
        Self::at(device, bytes as u64, usage, Place::Lent(memory.clone()))
    }

    /// Fails unless the buffer is alive and has these bytes.
    pub fn check(&self, offset: u64, bytes: u64) -> Result<()> {
        if self.is_destroyed.load(Ordering::Relaxed) || matches!(self.place, Place::Invalid) {
            return Err(Error::other("a buffer is invalid, or has been destroyed"));
        }
        if offset.checked_add(bytes).is_none_or(|end| end > self.size) {
            return Err(Error::other(format_args!("a buffer of {} has no {bytes} bytes at {offset}", self.size)));
        }
        Ok(())
    }

    /// Where a range of bytes starts, for the device.
    pub fn address(&self, offset: u64, bytes: u64) -> Result<u64> {
        self.check(offset, bytes)?;
        match &self.place {
            Place::Own(memory, _) | Place::Lent(memory) => Ok(memory.address() + offset),
            _ => Err(Error::other("a uniform buffer can only be written by the queue, and bound as a uniform")),
        }
    }

    pub fn last_uses(&self) -> Option<&Mutex<Vec<Arc<Event>>>> {
        if let Place::Own(_, events) = &self.place { Some(events) } else { None }
    }
}

impl Deref for Buffer {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if let Place::Own(_, events) = &mut self.place
            && let Ok(current) = self.device.gpu.enter()
        {
            _ = current.beside_captures(|| events.get_mut().iter().try_for_each(|event| event.wait(&current)));
        }
    }
}

impl BufferInterface for Buffer {
    fn map_async(&self, _: wgpu::MapMode, _: Range<u64>, callback: BufferMapCallback) {
        match self.last_uses() {
            Some(events) if self.usage.intersects(MAPPABLE) && !self.device.is_lost() => {
                let events = events.lock().clone();
                self.device.mappings.lock().push(Mapping { events, callback });
            }
            _ => callback(Err(wgpu::BufferAsyncError)),
        }
    }

    fn get_mapped_range(&self, range: Range<u64>) -> Result<DispatchBufferMappedRange, wgpu::MapRangeError> {
        let memory = match &self.place {
            Place::Own(memory, _) if self.usage.intersects(MAPPABLE) => Some(memory.clone()),
            _ => self.first_contents.lock().clone(),
        };
        // A back end cannot make a `MapRangeError`.
        let memory =
            memory.filter(|memory| range.end <= memory.bytes() as u64).expect("a buffer that is mapped is valid");
        Ok(DispatchBufferMappedRange::custom(MappedRange { memory, range }))
    }

    fn unmap(&self) {
        if let Some(memory) = self.first_contents.lock().take() {
            let contents = MappedRange { range: 0..self.size, memory };
            // SAFETY: wgpu unmaps only when no view is left.
            self.device.errors.catch(self.device.write(self, 0, unsafe { contents.read_slice() }));
        }
    }

    fn destroy(&self) {
        self.is_destroyed.store(true, Ordering::Relaxed);
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn usage(&self) -> Usage {
        self.usage
    }
}

impl Device {
    /// Runs the callbacks of the mappings whose work has ended. After a failure, all have.
    pub(super) fn end_mappings(&self, waits: bool) {
        let mut ended = vec![];
        let mut look = |current: &Current| {
            if waits {
                let events: Vec<_> = self.mappings.lock().iter().flat_map(|mapping| mapping.events.clone()).collect();
                events.iter().try_for_each(|event| event.wait(current))?;
                Stream::chosen().synchronize(current)?;
            }
            let mut mappings = self.mappings.lock();
            for index in (0..mappings.len()).rev() {
                if mappings[index].events.iter().try_fold(true, |all, event| Ok(all && event.has_passed(current)?))? {
                    ended.push(mappings.swap_remove(index));
                }
            }
            Ok(())
        };
        let looked = self.gpu.enter().and_then(|current| current.beside_captures(|| look(&current)));
        ended.into_iter().for_each(|mapping| (mapping.callback)(Ok(())));
        if let Err(Error::Fatal(message)) = &looked {
            self.errors.lose(wgpu::DeviceLostReason::Unknown, message.clone());
        }
        if looked.is_err() || self.is_lost() {
            let mappings = std::mem::take(&mut *self.mappings.lock());
            mappings.into_iter().for_each(|mapping| (mapping.callback)(Err(wgpu::BufferAsyncError)));
        }
    }
}

/// A range of memory on the host.
#[derive(Debug)]
struct MappedRange {
    memory: Memory,
    range: Range<u64>,
}

impl MappedRange {
    fn bytes(&self) -> *mut [u8] {
        let start = (self.memory.address() + self.range.start) as *mut u8;
        std::ptr::slice_from_raw_parts_mut(start, (self.range.end - self.range.start) as usize)
    }
}

impl BufferMappedRangeInterface for MappedRange {
    unsafe fn read_slice(&self) -> &[u8] {
        // SAFETY: the memory holds the range, and wgpu keeps views from overlapping.
        unsafe { &*self.bytes() }
    }

    unsafe fn write_slice(&mut self) -> wgpu::WriteOnly<'_, [u8]> {
        // SAFETY: as above.
        wgpu::WriteOnly::from_mut(unsafe { &mut *self.bytes() })
    }
}
