//! A back end for wgpu that runs compute shaders on CUDA's streams. It serves anyops, and promises no stable API.
//!
//! WGSL is translated to CUDA C++, which NVRTC compiles for the card that is present. NVRTC and the driver are opened
//! at run time. The back end has buffers, compute pipelines with one bind group, and timestamps; anything else of
//! wgpu's panics. It checks the ranges of copies and bindings, but is no validation layer.

#![expect(unsafe_code, reason = "it calls the driver")]

mod backend;
mod cache;
mod driver;
mod error;
mod gpu;
mod kernel;
mod library;
mod memory;
mod nvrtc;
mod stream;
mod writer;

pub use backend::{Adapter, Device, memory_of};
pub use error::Error;
pub use gpu::Gpu;
pub use memory::{Memory, keeping};
pub use nvrtc::{Nvrtc, Target};
pub use stream::Stream;
pub use writer::{Options, Translation, translate};
