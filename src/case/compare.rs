//! Comparing outputs with the answers that a case expects.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use ndarray::{ArrayD, Dimension};

use super::contents::{Case, Outputs};
use super::value::Value;
use crate::error::{Result, invalid};

const DEFAULT_TOLERANCE: f64 = 1e-5;

/// An output that differs from its expected value. It displays which, where, what it is and what was wanted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    output: String,
    description: String,
}

impl Mismatch {
    /// The name of the output.
    pub fn output(&self) -> &str {
        &self.output
    }
}

impl Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.output, self.description)
    }
}

impl Case {
    /// Floats match when `|got - wanted| <= absolute + relative * |wanted|`. Both are 1e-5 by default.
    pub fn with_tolerance(mut self, absolute: f64, relative: f64) -> Self {
        self.metadata.insert("tolerance".into(), serde_json::json!({"abs": absolute, "rel": relative}).to_string());
        self
    }

    /// The expected outputs that `outputs` does not match. Integers must be equal.
    ///
    /// # Errors
    ///
    /// Fails if the case expects an output that the op does not have, or if its tolerance is malformed.
    pub fn mismatches(&self, outputs: &Outputs) -> Result<Vec<Mismatch>> {
        let [absolute, relative] = self.tolerance()?;
        let is_close = |got: f64, wanted: f64| match wanted.is_finite() {
            true => (got - wanted).abs() <= absolute + relative * wanted.abs(),
            false => got == wanted || (got.is_nan() && wanted.is_nan()),
        };
        let mut mismatches = vec![];
        for (name, wanted) in self.expected() {
            let got = outputs.get(name).ok_or_else(|| invalid!("expected.{name} is not an output of {}", self.op()))?;
            let description = if let (Some(got), Some(wanted)) = (got.floats(), wanted.view_f64()) {
                describe(&got.mapv(f64::from), &wanted.to_owned(), |&got, &wanted| is_close(got, wanted))
            } else if let (Some(got), Some(wanted)) = (got.floats(), wanted.floats()) {
                describe(&got, &wanted, |&got, &wanted| is_close(got.into(), wanted.into()))
            } else if let (Some(got), Some(wanted)) = (integers(got), integers(wanted)) {
                describe(&got, &wanted, PartialEq::eq)
            } else {
                Some(format!(": got {got:?}, wanted {wanted:?}"))
            };
            mismatches.extend(description.map(|description| Mismatch { output: name.into(), description }));
        }
        Ok(mismatches)
    }

    fn tolerance(&self) -> Result<[f64; 2]> {
        let text = self.metadata("tolerance").unwrap_or("{}");
        let is_valid = |(key, bound): (&String, &f64)| ["abs", "rel"].contains(&key.as_str()) && *bound >= 0.0;
        let bounds =
            serde_json::from_str::<BTreeMap<String, f64>>(text).ok().filter(|bounds| bounds.iter().all(is_valid));
        let bounds =
            bounds.ok_or_else(|| invalid!(r#"tolerance must be like {{"abs": 1e-5, "rel": 1e-5}}, but is {text}"#))?;
        Ok(["abs", "rel"].map(|key| bounds.get(key).copied().unwrap_or(DEFAULT_TOLERANCE)))
    }
}

fn integers(value: &Value) -> Option<ArrayD<i64>> {
    value.view_i64().map(|view| view.to_owned()).or_else(|| Some(value.view::<i32>()?.mapv(i64::from)))
}

/// What follows an output's name in a report of how it differs.
fn describe<T: Display>(got: &ArrayD<T>, wanted: &ArrayD<T>, matches: impl Fn(&T, &T) -> bool) -> Option<String> {
    let mut differences = got.iter().zip(wanted).enumerate().filter(|(_, (got, wanted))| !matches(got, wanted));
    let first = differences.next().map(|(position, (got_here, wanted_here))| {
        let index = ndarray::indices(got.raw_dim()).into_iter().nth(position).unwrap_or_default();
        format!("{:?}: got {got_here}, wanted {wanted_here}", index.slice())
    });
    if got.shape() == wanted.shape() {
        return first.map(|first| format!("{first} ({} of {} values differ)", 1 + differences.count(), got.len()));
    }
    let shapes = format!(": got the shape {:?}, wanted {:?}", got.shape(), wanted.shape());
    // With more or fewer rows of the same kind, the first one that differs still tells where things went wrong.
    let first = first.filter(|_| got.shape().get(1..) == wanted.shape().get(1..));
    Some(shapes + &first.map_or(String::new(), |first| format!("; first at {first}")))
}
