//! Memory that kernels can reach.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::driver::call;
use crate::error::Result;
use crate::gpu::{Current, Gpu};

/// A range of device memory, and whatever keeps it allocated.
#[derive(Clone)]
pub struct Memory {
    address: u64,
    bytes: usize,
    owner: Arc<dyn Any + Send + Sync>,
}

impl Memory {
    /// The `bytes` bytes at a device pointer.
    ///
    /// # Safety
    ///
    /// The GPU on which it is used must be able to read and write the range while `owner` lives. `owner` may be
    /// dropped as soon as the last work on the range has been queued, so its drop must either wait for that stream,
    /// as `cudaFree` does, or hand the range only to later work on it.
    pub unsafe fn new(address: u64, bytes: usize, owner: Arc<dyn Any + Send + Sync>) -> Self {
        Self { address, bytes, owner }
    }

    /// The device pointer.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The length.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// What keeps the range allocated.
    pub fn owner(&self) -> &Arc<dyn Any + Send + Sync> {
        &self.owner
    }
}

/// The same range, whose owner also keeps `more` alive.
pub fn keeping(memory: &Memory, more: impl Any + Send + Sync) -> Memory {
    Memory { owner: Arc::new((memory.owner.clone(), more)), ..*memory }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Memory({} bytes at {:#x})", self.bytes, self.address)
    }
}

struct Allocation {
    gpu: &'static Gpu,
    address: u64,
    is_on_host: bool,
}

impl Current {
    /// Memory on the host is pinned, and has the same address for both sides.
    pub(crate) fn allocate(&self, bytes: usize, is_on_host: bool) -> Result<Memory> {
        const DEVICE_MAP: u32 = 2;
        let (mut address, mut pointer) = (0, std::ptr::null_mut());
        // SAFETY: each writes one address.
        self.beside_captures(|| unsafe {
            match is_on_host {
                true => call!(self.driver, cuMemHostAlloc(&mut pointer, bytes.max(1), DEVICE_MAP)),
                false => call!(self.driver, cuMemAlloc_v2(&mut address, bytes.max(1))),
            }
        })?;
        let address = if is_on_host { pointer as u64 } else { address };
        Ok(Memory { address, bytes, owner: Arc::new(Allocation { gpu: self.gpu, address, is_on_host }) })
    }

    /// A few words that are never freed, for a binding whose contents nobody reads.
    pub(crate) fn sink(&self) -> Result<Memory> {
        const BYTES: usize = 256;
        let address = match self.gpu.sink.get() {
            Some(&address) => address,
            None => {
                let address = std::mem::ManuallyDrop::new(self.allocate(BYTES, false)?).address;
                *self.gpu.sink.get_or_init(|| address)
            }
        };
        Ok(Memory { address, bytes: BYTES, owner: Arc::new(()) })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let Ok(current) = self.gpu.enter() else { return };
        // SAFETY: the last `Memory` over it is gone.
        _ = current.beside_captures(|| unsafe {
            match self.is_on_host {
                true => call!(current.driver, cuMemFreeHost(self.address as *mut _)),
                false => call!(current.driver, cuMemFree_v2(self.address)),
            }
        });
    }
}
