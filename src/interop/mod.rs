//! Running the ops inside a program that has a wgpu device or CUDA streams of its own.
//!
//! Each module is behind the cargo feature of the same name. wgpu changes its major version often, so its types appear
//! only here, in a module for each version.

#[cfg(feature = "cuda")]
pub mod cuda;
mod order;
#[cfg(feature = "wgpu31")]
pub mod wgpu31;
