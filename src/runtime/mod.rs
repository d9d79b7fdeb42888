//! Devices, memory, pipelines and submissions: the only code that names wgpu.

mod adapter;
mod device;
mod dispatch;
mod frame;
mod kernel;
mod matrices;
mod pipelines;
mod pool;
mod recording;
mod submit;
mod timing;
mod transfer;

pub use adapter::Adapter;
pub use device::{Device, DeviceOptions};
pub use pool::MemoryUse;
pub use recording::Recording;

pub(crate) use dispatch::{Dispatch, MAX_WORKGROUPS};
#[cfg(test)]
pub(crate) use kernel::check_kernel;
pub(crate) use kernel::{Kernel, Params, kernel, params};
pub(crate) use matrices::Matrices;
pub(crate) use pool::Buffer;
pub(crate) use recording::{Outcome, Slot};
#[cfg(feature = "case")]
pub(crate) use timing::Timestamps;
pub(crate) use transfer::{Waiting, block_on};
