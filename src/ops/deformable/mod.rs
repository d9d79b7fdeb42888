//! Ops that read maps at learned places, and give those places gradients.

pub mod attention;
pub mod conv;
mod images;
mod maps;
mod sample;
mod spread;

/// Up to here an `f32` holds every whole position, and the halves between.
const MAX_SIDE: usize = 1 << 23;
const MAX_CHANNELS: usize = 1 << 16;
