//! wgpu's interfaces for a custom back end.

mod adapter;
mod buffer;
mod copies;
mod device;
mod encoder;
mod errors;
mod pipeline;
mod queue;

pub use adapter::Adapter;
pub use buffer::memory_of;
pub use device::Device;

/// Methods of an interface that are outside the subset.
macro_rules! absent {
    ($(fn $name:ident($($type:ty),*) $(-> $result:ty)?;)+) => {
        $(fn $name(&self, $(_: $type),*) $(-> $result)? {
            unimplemented!(concat!("the CUDA back end has no ", stringify!($name)))
        })+
    };
    (mut $(fn $name:ident($($type:ty),*);)+) => {
        $(fn $name(&mut self, $(_: $type),*) {
            unimplemented!(concat!("the CUDA back end has no ", stringify!($name)))
        })+
    };
}

use absent;

/// The back end's own object behind one of wgpu's.
fn ours<T>(custom: Option<&T>) -> &T {
    custom.expect("an object of another back end was given to CUDA's")
}
