//! Case files: one call of one op, with its inputs, its options and, if known, the right answer.
//!
//! A case is a safetensors file. `docs/cases.md` has the format, and each op's names.
//!
//! ```
//! use anyops::case::{Case, Target};
//! use anyops::ndarray::array;
//!
//! let case = Case::new("nms", r#"{"iou_threshold": 0.5}"#)
//!     .with_input("boxes", &array![[0.0_f32, 0., 10., 10.], [1., 0., 11., 10.]])
//!     .with_expected("keep", &array![0]);
//! let outputs = case.prepare(Target::Cpu)?.outputs()?;
//! assert!(case.mismatches(&outputs)?.is_empty());
//! # Ok::<(), anyops::Error>(())
//! ```

mod compare;
mod contents;
mod file;
mod passes;
mod record;
mod run;
mod value;

pub use compare::Mismatch;
pub use contents::{Case, Outputs};
pub use run::{Prepared, Target, Timing};
pub use value::Value;
