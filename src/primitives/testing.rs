//! Raw buffers for the tests of the primitives.

use crate::Device;
use crate::runtime::{Buffer, Run, block_on};

pub fn device() -> Device {
    Device::shared().unwrap_or_else(|error| panic!("{error}"))
}

pub fn upload<T: bytemuck::Pod>(values: &[T]) -> Buffer {
    let buffer = device().allocate("a test", size_of_val(values)).unwrap();
    device().write(&buffer, bytemuck::cast_slice(values)).unwrap();
    buffer
}

pub fn download<T: bytemuck::Pod + Send>(buffer: &Buffer, count: usize) -> Vec<T> {
    let (device, runs) = (device(), [Run { buffer, first_byte: 0, elements: count }]);
    block_on(|waiting| device.memory().read(&runs, waiting)).unwrap()
}

/// Well-mixed bits that depend only on `index`.
pub fn scrambled(index: usize) -> u32 {
    let mixed = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as u32
}
