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

mod arguments;
mod compare;
mod file;
mod ops;
mod run;
mod value;

use std::collections::BTreeMap;

pub use compare::Mismatch;
pub use run::{Outputs, Prepared, Target, Timing};
pub use value::Value;

const FORMAT: &str = "1";
const EXPECTED: &str = "expected.";

/// One call of one op. Nothing about the call is checked until it is [prepared](Case::prepare).
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    metadata: BTreeMap<String, String>,
    tensors: BTreeMap<String, Value>,
}

impl Case {
    /// A call of `op` with no inputs yet. `options` is a JSON object.
    pub fn new(op: &str, options: &str) -> Self {
        let metadata = [("format", FORMAT), ("op", op), ("options", options)];
        Self { metadata: metadata.map(|(key, value)| (key.into(), value.into())).into(), tensors: BTreeMap::new() }
    }

    /// Adds or replaces an input.
    pub fn with_input(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.tensors.insert(name.into(), value.into());
        self
    }

    /// Adds or replaces the right answer for an output.
    pub fn with_expected(self, name: &str, value: impl Into<Value>) -> Self {
        self.with_input(&format!("{EXPECTED}{name}"), value)
    }

    /// Expects the call to be refused, with a message that contains `word`.
    pub fn with_expected_error(mut self, word: &str) -> Self {
        self.metadata.insert("error".into(), word.into());
        self
    }

    /// The name of the op.
    pub fn op(&self) -> &str {
        self.metadata("op").unwrap_or_default()
    }

    /// The options, as the text of a JSON object.
    pub fn options(&self) -> &str {
        self.metadata("options").unwrap_or("{}")
    }

    /// An input, if the case has it.
    pub fn input(&self, name: &str) -> Option<&Value> {
        self.tensors.get(name)
    }

    /// The outputs whose right answers the case has.
    pub fn expected(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.tensors.iter().filter_map(|(name, value)| Some((name.strip_prefix(EXPECTED)?, value)))
    }

    /// If the call must be refused, a word that the error's message must contain.
    pub fn expected_error(&self) -> Option<&str> {
        self.metadata("error")
    }

    fn metadata(&self, key: &str) -> Option<&str> {
        self.metadata.get(key).map(String::as_str)
    }
}
