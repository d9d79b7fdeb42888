//! What a case holds, and what running it gives.

use std::collections::BTreeMap;

use super::value::Value;

pub(super) const FORMAT: &str = "1";
pub(super) const EXPECTED: &str = "expected.";

/// One call of one op. Nothing about the call is checked until it is [prepared](Case::prepare).
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub(super) metadata: BTreeMap<String, String>,
    pub(super) tensors: BTreeMap<String, Value>,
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

    pub(super) fn metadata(&self, key: &str) -> Option<&str> {
        self.metadata.get(key).map(String::as_str)
    }
}

/// The outputs of a case, by name.
#[derive(Clone, Debug, PartialEq)]
pub struct Outputs(pub(super) BTreeMap<String, Value>);

impl Outputs {
    /// An output, if the op has it.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    /// Every output, in the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }
}
