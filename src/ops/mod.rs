//! The ops. In each folder `mod.rs` has the options and the one argument check, `cpu.rs` the reference, and `gpu.rs`
//! the dispatches.

pub mod box_formats;
pub mod box_iou;
mod boxes;
pub mod correlation;
pub mod correlation_lookup;
pub mod gather_rows;
pub mod indice_pairs;
pub mod nms;
pub mod roi;
mod room;
pub mod site_map;
pub mod soft_nms;
pub mod sparse;
pub mod sparse_conv;
pub mod sparse_dense;
pub mod sparse_max_pool;
pub mod voxelize;

use ndarray::{ArrayView, Dimension};

/// The shapes of a pyramid's levels, in the form that tensors give theirs to an op's check.
fn shapes_of<T, D: Dimension>(levels: &[ArrayView<'_, T, D>]) -> Vec<Vec<usize>> {
    levels.iter().map(|level| level.shape().to_vec()).collect()
}
