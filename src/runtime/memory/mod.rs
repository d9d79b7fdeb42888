//! Device memory, and moving bytes to and from it.

mod allocate;
mod pool;
mod staging;
mod transfer;

pub use pool::MemoryUse;

pub(crate) use allocate::{Allocator, Memory};
pub(crate) use pool::{Allocation, Buffer, Frame, Pool};
pub(crate) use transfer::{Run, Source};
