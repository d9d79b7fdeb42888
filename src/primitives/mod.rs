//! Parallel building blocks that the ops share.
//!
//! Sort and scan are halves of kernels. Their client is a file that says what the keys or items are, and what to do with
//! the results.

mod copy;
mod fill;
mod groups;
mod hash_grid;
mod radix;
mod scan;
mod sort;
mod transpose;

pub(crate) use copy::{convert, copy_as, in_whole_quads, select_rows, zeros};
pub(crate) use fill::fill;
pub(crate) use groups::Groups;
#[cfg(test)]
pub(crate) use hash_grid::HASH_SEED;
pub(crate) use hash_grid::HashGrid;
pub(crate) use scan::{Scan, ScanKernels, scan};
pub(crate) use sort::{sort, sort_runs};
pub(crate) use transpose::{MatrixStack, transpose};

pub(crate) use crate::wgsl::HashParams;
pub(crate) use crate::wgsl::common::prelude::THREADS;

/// `NONE` in `prelude.wgsl`: no row, and -1 as an `i32`.
pub(crate) const NONE: u32 = u32::MAX;

#[cfg(test)]
mod bilinear_tests;
#[cfg(test)]
mod exact_tests;
#[cfg(test)]
mod testing;
