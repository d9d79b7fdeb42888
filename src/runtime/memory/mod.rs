//! Device memory, and moving bytes to and from it.

mod allocate;
#[cfg(feature = "cuda")]
mod cuda;
mod guards;
mod pool;
mod staging;
mod transfer;

pub use pool::MemoryUse;

#[cfg(feature = "cuda")]
pub(crate) use allocate::{ALIGNMENT, ArrayAllocator, StreamAllocator};
pub(crate) use allocate::{Allocator, Memory};
#[cfg(feature = "cuda")]
pub(crate) use cuda::Slab;
pub(crate) use pool::{Allocation, Buffer, Frame, Pool};
pub(crate) use transfer::{Run, Source};
