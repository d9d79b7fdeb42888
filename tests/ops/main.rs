//! Each op on the adapter, against its reference. They are one program, so that they share devices and shaders.

mod common;
mod sparse_common;

mod correlation_lookup;
mod indice_pairs;
mod nms;
mod reported;
mod roi_align;
mod runtime;
mod sparse_cases;
mod sparse_conv;
mod sparse_dense;
mod sparse_max_pool;
mod voxelize;
