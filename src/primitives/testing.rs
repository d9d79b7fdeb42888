//! Raw buffers for the tests of the primitives.

use super::{Groups, THREADS};
use crate::Device;
use crate::runtime::{Buffer, Recording, Run, Slot, block_on, kernel};
use crate::wgsl::tests::ordered_sum::Params;

kernel!(ORDERED_SUM: Params = "tests/ordered_sum");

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

/// The [`ordered_sum`] of each group's values.
pub fn ordered_sums(recording: &mut Recording, groups: &Groups, most: usize, count: Option<Slot>) -> Buffer {
    let sums = upload(&vec![u32::MAX; most]);
    let params = Params { groups: most as u32, groups_slot: count.map_or(0, Slot::index) };
    groups.bind(ORDERED_SUM.with(params)).write("sums", &sums).run(recording, most.div_ceil(THREADS)).unwrap();
    sums
}

/// A sum that tells one order of its terms from another.
pub fn ordered_sum(values: &[u32]) -> u32 {
    values.iter().fold(0, |sum: u32, value| sum.wrapping_mul(31).wrapping_add(value + 1))
}
