//! Devices, memory, pipelines and submissions: with `interop`, the only code that names wgpu.

mod adapter;
mod device;
mod dispatch;
#[cfg(feature = "wgpu31")]
mod encoded;
mod faults;
mod frame;
mod kernel;
#[cfg(test)]
mod kernel_checks;
mod mapping;
mod matrices;
mod open;
mod pacing;
mod pieces;
mod pipelines;
mod platform;
mod pool;
mod recording;
mod staging;
mod submit;
mod timing;
mod transfer;

pub use adapter::Adapter;
pub use device::Device;
#[cfg(feature = "wgpu31")]
pub use encoded::Encoded;
pub use open::DeviceOptions;
pub use pool::MemoryUse;
pub use recording::Recording;

pub(crate) use dispatch::{Dispatch, MAX_WORKGROUPS};
pub(crate) use kernel::{Kernel, Params, kernel, params};
#[cfg(test)]
pub(crate) use kernel_checks::check_kernel;
pub(crate) use matrices::Matrices;
pub(crate) use pieces::LOAD;
pub(crate) use platform::{Waiting, block_on};
#[cfg(feature = "wgpu31")]
pub(crate) use pool::Allocator;
pub(crate) use pool::Buffer;
pub(crate) use recording::{Outcome, Slot};
#[cfg(feature = "case")]
pub(crate) use timing::Timestamps;
pub(crate) use transfer::{Run, Source};
