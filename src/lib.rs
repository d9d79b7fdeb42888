//! The custom ops of vision models, written once in WGSL and compiled by your own GPU driver.
//!
//! ```
//! use anyops::{Device, ndarray::array};
//!
//! let boxes = array![[0., 0., 10., 10.], [1., 0., 11., 10.], [20., 20., 30., 30.]];
//! let found = Device::shared()?.nms(&boxes, Some(&array![0.8, 0.9, 0.7]), None, 0.5)?;
//! assert_eq!(found.keep, array![1, 2]);
//! # Ok::<(), anyops::Error>(())
//! ```
//!
//! Each op can be called in three ways, with the same options, answers and errors:
//!
//! | where | takes | use it for |
//! |---|---|---|
//! | a method of [`Device`] | ndarray arrays of any strides | one result, with the least code |
//! | a method of [`Recording`] | [`Tensor`]s | data that stays on the device, and chains of ops in one submission |
//! | a function in [`cpu`] | ndarray arrays of any strides | checking answers, and machines without an adapter |
#![deny(missing_docs)]

#[cfg(feature = "case")]
pub mod case;
mod element;
mod error;
mod ops;
mod primitives;
mod runtime;
mod tensor;

pub use half::f16;
pub use ndarray;

pub use element::{Element, Float};
pub use error::{Error, ErrorKind};
pub use ops::correlation::{CorrelationGradients, CorrelationMethod, CorrelationOptions, CorrelationPyramid};
pub use ops::correlation_lookup::LookupOptions;
pub use ops::indice_pairs::{ConvKind, Duplicates, PairsOptions, PairsOutput};
pub use ops::nms::{NmsOptions, NmsOutput};
pub use ops::roi_align::RoiAlignOptions;
pub use runtime::MemoryUse;
pub use runtime::{Adapter, Device, DeviceOptions, Recording};
pub use tensor::Tensor;

/// The ops on the CPU: the definitions that the shaders are tested against. They need no adapter.
pub mod cpu {
    pub use crate::ops::correlation::cpu::{correlation, correlation_backward, correlation_pyramid};
    pub use crate::ops::correlation_lookup::cpu::{correlation_lookup, correlation_lookup_backward};
    pub use crate::ops::indice_pairs::cpu::indice_pairs;
    pub use crate::ops::nms::cpu::nms;
    pub use crate::ops::roi_align::cpu::roi_align;
}
