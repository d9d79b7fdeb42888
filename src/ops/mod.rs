//! The ops. In each folder `mod.rs` has the options and the one argument check, `cpu.rs` the reference, and `gpu.rs`
//! the dispatches.

pub mod correlation;
pub mod correlation_lookup;
pub mod indice_pairs;
pub mod nms;
pub mod roi_align;
