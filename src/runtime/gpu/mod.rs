//! The bare device: finding and opening it, submitting to it, waiting for it, and turning its failures into errors.

mod adapter;
#[cfg(feature = "cuda")]
mod cuda;
mod handle;
mod matrices;
mod open;
mod platform;
mod turns;
#[cfg(not(target_family = "wasm"))]
mod versions;
mod waiting;

pub use adapter::Adapter;
pub use open::DeviceOptions;

pub(crate) use handle::{Gpu, unique_id};
pub(crate) use matrices::{Matrices, MatrixSide};
pub(crate) use open::GUARD_BYTES;
pub(crate) use platform::{Waiting, advise_huge_pages, block_on, share_work};
pub(crate) use turns::{InTurn, Turns};
pub(crate) use waiting::{Mapping, Submission};
